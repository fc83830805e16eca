#include "core/formats/dump.h"

#include <algorithm>

#include "core/attention/terms.h"
#include "core/formats/dump_axes.h"

namespace attnlab {
namespace {

using Notes = std::vector<std::string>;

bool is_case_tensor(const std::string& name) {
  return std::ranges::count(tensor_names(), name) > 0;
}

/// What an unknown tensor probably is, by its spelling or by the words that other libraries use.
std::optional<std::string> probable_meaning(const std::string& name) {
  static const std::vector<std::pair<std::string, std::string>> parts{{"sink_token", "sink_tokens"},
                                                                      {"sink", "sink_logits"},
                                                                      {"_s_aux_", "sink_logits"},
                                                                      {"alibi", "alibi_slopes"},
                                                                      {"slope", "alibi_slopes"},
                                                                      {"_scaling_", "scale"},
                                                                      {"_lse_", "lse"},
                                                                      {"logsumexp", "lse"},
                                                                      {"block_table", "page_table"},
                                                                      {"seqlens_q", "q_lens"},
                                                                      {"seq_lens_q", "q_lens"},
                                                                      {"query_len", "q_lens"},
                                                                      {"query_start", "q_lens"},
                                                                      {"qo_indptr", "q_lens"},
                                                                      {"seqlen", "kv_lens"},
                                                                      {"seq_len", "kv_lens"},
                                                                      {"seqused", "kv_lens"},
                                                                      {"context_len", "kv_lens"},
                                                                      {"kv_indptr", "kv_lens"},
                                                                      {"_lengths_", "kv_lens"},
                                                                      {"_lens_", "kv_lens"}};
  static const std::map<std::string, std::string> wholes{{"query", "q"},
                                                         {"key", "k"},
                                                         {"value", "v"},
                                                         {"key_cache", "k_cache"},
                                                         {"value_cache", "v_cache"},
                                                         {"topk_indices", "indices"},
                                                         {"topk_idx", "indices"},
                                                         {"topk_ids", "indices"},
                                                         {"parent_ids", "parents"},
                                                         {"extra_k_cache", "extra_keys"}};
  const std::string lower = lower_case(name);
  if (wholes.contains(lower)) return wholes.at(lower);
  std::vector<std::string> known = tensor_names();
  for (const ScalarTerm& row : case_terms()) known.push_back(row.term.name);
  if (auto similar = similar_name(name, known)) return similar;
  for (const auto& [part, meaning] : parts) {
    if (("_" + lower + "_").find(part) != std::string::npos) return meaning;
  }
  return std::nullopt;
}

/// Refuses a tensor that seems to say something which the case would otherwise lack.
void require_harmless(const std::string& name, const TensorFile& file,
                      const LayerSettings& overrides) {
  const std::optional<std::string> meaning = probable_meaning(name);
  if (!meaning || overrides.contains(*meaning) || file.metadata.contains(*meaning)) return;
  const auto has = [&](const std::string& tensor) { return file.tensors.contains(tensor); };
  if (!is_case_tensor(*meaning)) {
    std::string flag = *meaning;
    std::ranges::replace(flag, '_', '-');
    throw BadInput(
        "tensor '{}' looks like the option {}, which is not read from a tensor: give --{}, or put "
        "it in the metadata",
        name, *meaning, flag);
  }
  const bool is_dense = *meaning == "k" || *meaning == "v";
  const bool is_paged = meaning->ends_with("_cache") || *meaning == "page_table";
  if (has(*meaning) || (is_dense && has("k_cache")) || (is_paged && has("k"))) return;
  // Without an out nothing is judged, and whoever needs one says so.
  if (*meaning == "out" || (*meaning == "lse" && !has("out"))) return;
  throw BadInput("unknown tensor '{}'; did you mean '{}'? If not, leave it out", name, *meaning);
}

void note_ignored(const std::vector<std::string>& names, Notes& notes) {
  if (names.empty()) return;
  notes.push_back(
      fmt::format("ignored the tensor{} '{}'", names.size() > 1 ? "s" : "", join(names, "', '")));
}

void note_unknown_metadata(const TensorFile& file, Notes& notes) {
  std::vector<std::string> unknown;
  for (const auto& entry : file.metadata) {
    const std::string& key = entry.first;
    const auto is_named = [&key](const ScalarTerm& row) { return row.term.name == key; };
    // The safetensors library's users write "format".
    if (key != "format" && key != "axes" && key != "q_offset" && key != "v_dim" &&
        std::ranges::none_of(case_terms(), is_named))
      unknown.push_back(key);
  }
  if (!unknown.empty())
    notes.push_back(fmt::format("ignored the metadata '{}'", join(unknown, "', '")));
}

void drop_unknown_tensors(TensorFile& file, const LayerSettings& overrides, Notes& notes) {
  std::vector<std::string> unknown;
  for (const auto& [name, tensor] : file.tensors) {
    if (!is_case_tensor(name)) unknown.push_back(name);
  }
  for (const std::string& name : unknown) require_harmless(name, file, overrides);
  for (const std::string& name : unknown) file.tensors.erase(name);
  note_ignored(unknown, notes);
}

/// Integers other than 0 and 1 may be addends or the ids of segments, and floats may be either kind
/// of mask, so neither is guessed at.
void make_mask_boolean(TensorFile& file) {
  const auto found = file.tensors.find("mask");
  if (found == file.tensors.end()) return;
  Tensor& mask = found->second;
  if (mask.dtype() == DType::boolean || mask.dtype() == DType::u8) return;
  const auto is_truth = [](double value) { return value == 0 || value == 1; };
  if (is_float(mask.dtype()) || !std::ranges::all_of(mask.values(), is_truth)) {
    throw BadInput(
        "mask is {}{}: save it as bool, with true for visible, or as floats named 'bias' if it is "
        "added to the scores",
        name_of(mask.dtype()), is_float(mask.dtype()) ? "" : " and holds more than 0 and 1");
  }
  mask = mask.as(DType::boolean);
}

AxisOrders stated_orders(const TensorFile& file, Notes& notes) try {
  return file.metadata.contains("axes") ? parse_axis_orders(file.metadata.at("axes"))
                                        : AxisOrders{};
} catch (const BadInput& error) {  // other programs have metadata of their own
  notes.push_back(fmt::format("ignored the metadata 'axes': {}", error.what()));
  return {};
}

/// `orders` win over the file's own, and the flag over both.
Dump dump_of(TensorFile file, const LayerSettings& overrides, AxisOrders orders, Notes notes) {
  if (overrides.contains("axes")) {
    AxisOrders given = within("--axes", [&] { return parse_axis_orders(overrides.at("axes")); });
    given.merge(orders);
    orders = std::move(given);
  }
  orders.merge(stated_orders(file, notes));
  drop_unknown_tensors(file, overrides, notes);
  note_unknown_metadata(file, notes);
  make_mask_boolean(file);
  if (overrides.contains("dtype")) round_inputs(file, overrides.at("dtype"));
  add_latent_values(file, overrides);
  const Arrangement axes = arrange_axes(file, orders);
  const auto convert = [&] { return to_case(std::move(file), overrides); };
  if (!axes.note.empty()) notes.push_back(axes.note);
  return {axes.note.empty() ? convert() : within(axes.note, convert), std::move(notes),
          axes.may_have_heads_first};
}

}  // namespace

Dump to_dump(TensorFile file, const LayerSettings& overrides) {
  return dump_of(std::move(file), overrides, {}, {});
}

Dump read_dump(const Path& path, const LayerSettings& overrides,
               const std::optional<Path>& results) {
  TensorFile file = read_safetensors(path, is_case_tensor);
  if (!results) return within(path.string(), [&] { return to_dump(std::move(file), overrides); });
  if (file.tensors.contains("out")) {
    throw BadInput("both {} and {} hold an 'out': move one away", path.string(), results->string());
  }
  const auto is_result = [](const std::string& name) { return name == "out" || name == "lse"; };
  TensorFile answer = read_safetensors(*results, is_result);
  if (!answer.tensors.contains("out"))
    throw BadInput("{}: tensor 'out' is missing", results->string());
  std::erase_if(file.tensors,
                [](const auto& each) { return probable_meaning(each.first) == "lse"; });
  std::vector<std::string> others;
  for (auto& [name, tensor] : answer.tensors) {
    if (is_result(name)) {
      file.tensors[name] = std::move(tensor);
    } else {
      others.push_back(name);
    }
  }
  Notes notes;
  note_ignored(others, notes);
  AxisOrders orders = stated_orders(answer, notes);
  std::erase_if(orders, [&](const auto& each) { return !is_result(each.first); });
  return within(fmt::format("{} with {}", path.string(), results->filename().string()), [&] {
    return dump_of(std::move(file), overrides, std::move(orders), std::move(notes));
  });
}

}  // namespace attnlab
