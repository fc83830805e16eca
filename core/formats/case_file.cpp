#include "core/formats/case_file.h"

#include <algorithm>

#include "core/attention/terms.h"
#include "core/formats/paged_keys.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

enum class Holds { floats, integers, booleans };

Holds kind_of(DType dtype) {
  if (dtype == DType::boolean || dtype == DType::u8) return Holds::booleans;
  return is_float(dtype) ? Holds::floats : Holds::integers;
}

void require_kind(const std::string& name, const Tensor& tensor, size_t rank, Holds holds) {
  if (tensor.shape().size() != rank) {
    throw BadInput("{} has shape {}, expected {}", name, format_shape(tensor.shape()),
                   counted(static_cast<int64_t>(rank), "axis", "axes"));
  }
  if (kind_of(tensor.dtype()) != holds) {
    static constexpr std::array kinds{"a float dtype", "int32 or int64", "bool"};
    throw BadInput("{} is {}, expected {}", name, name_of(tensor.dtype()),
                   kinds[static_cast<size_t>(holds)]);
  }
}

/// Takes tensors out of a file, checking their rank and the kind of their dtype.
class TensorTaker {
 public:
  explicit TensorTaker(std::map<std::string, Tensor>& tensors) : tensors_(tensors) {}

  bool has(const std::string& name) const { return tensors_.contains(name); }

  Tensor take(const std::string& name) {
    if (!has(name)) throw BadInput("tensor '{}' is missing", name);
    return std::move(tensors_.extract(name).mapped());
  }

  Tensor take(const std::string& name, size_t rank, Holds holds) {
    Tensor tensor = take(name);
    require_kind(name, tensor, rank, holds);
    return tensor;
  }

  std::optional<Tensor> take_any(const std::string& name, size_t rank, Holds holds) {
    return has(name) ? std::optional(take(name, rank, holds)) : std::nullopt;
  }

  /// Empty if the tensor is absent.
  template <class T>
  std::vector<T> take_list(const std::string& name) {
    if (!has(name)) return {};
    std::vector<T> list;
    for (const double value :
         take(name, 1, std::integral<T> ? Holds::integers : Holds::floats).values()) {
      if (std::integral<T> && std::abs(value) > max_position) {
        throw BadInput("{} holds {}, which is too large: at most {}", name, value, max_position);
      }
      list.push_back(static_cast<T>(value));
    }
    if (list.empty()) throw BadInput("{} is empty", name);
    return list;
  }

 private:
  std::map<std::string, Tensor>& tensors_;
};

std::vector<Lengths> take_lengths(TensorTaker& file, int64_t tokens, int64_t keys) {
  auto q_lens = file.take_list<int64_t>("q_lens");
  auto kv_lens = file.take_list<int64_t>("kv_lens");
  const auto q_offsets = file.take_list<int64_t>("q_offset");
  if (q_lens.empty()) q_lens = {tokens};
  if (kv_lens.empty()) kv_lens = {keys};
  if (q_lens.size() != kv_lens.size() ||
      (!q_offsets.empty() && q_offsets.size() != q_lens.size())) {
    throw BadInput(
        "q_lens, kv_lens and q_offset must have one entry for each sequence, but give {}, {} and "
        "{}",
        q_lens.size(), kv_lens.size(), q_offsets.size());
  }
  std::vector<Lengths> sequences;
  for (size_t i = 0; i < q_lens.size(); ++i) {
    require_range("each of kv_lens", kv_lens[i], 0, max_position);
    Lengths& lengths = sequences.emplace_back(Lengths{q_lens[i], kv_lens[i]});
    if (!q_offsets.empty()) lengths.q_offset = q_offsets[i];
  }
  return sequences;
}

/// Returns the pages that a paged case lacks.
FreedPages take_keys(TensorTaker& file, Case& item) {
  const int64_t tokens = item.q.shape()[0];
  if (!file.has("k_cache") && !file.has("v_cache") && !file.has("page_table")) {
    item.k = file.take("k", 3, Holds::floats);
    item.v = file.take("v", 3, Holds::floats);
    item.sequences = take_lengths(file, tokens, item.k.shape()[0]);
    return {};
  }
  if (file.has("k") || file.has("v")) {
    throw BadInput("give either k and v, or k_cache, v_cache and page_table, not both");
  }
  if (!file.has("kv_lens")) throw BadInput("a paged case needs kv_lens");
  item.sequences = take_lengths(file, tokens, 0);
  const Tensor table = file.take("page_table", 2, Holds::integers);
  const Tensor k_cache = file.take("k_cache", 4, Holds::floats);
  const Tensor v_cache = file.take("v_cache", 4, Holds::floats);
  return gather_pages(k_cache, v_cache, table, item);
}

void take_extra_keys(TensorTaker& file, Case& item) {
  const std::array names{"extra_keys", "extra_values", "extra_indices", "extra_lens"};
  if (std::ranges::none_of(names, [&](const char* name) { return file.has(name); })) return;
  item.extra_keys = file.take("extra_keys", 3, Holds::floats);
  item.extra_values = file.take("extra_values", 3, Holds::floats);
  if (!file.has("extra_indices")) throw BadInput("extra_keys needs its lists, in extra_indices");
  item.extra_lens = file.take_list<int64_t>("extra_lens");
  if (item.extra_lens.empty()) item.extra_lens = {item.extra_keys.shape()[0]};
}

/// From the overrides, or else the metadata. T must be an optional.
template <class T>
T setting(const char* name, const LayerSettings& metadata, LayerSettings settings) {
  settings.insert(metadata.begin(), metadata.end());
  T value;
  if (settings.contains(name)) within(name, [&] { from_text(settings.at(name), value); });
  return value;
}

void drop_latent_values(Case& item) {
  const auto drop = [&](const char* name, Tensor& values, const Tensor& keys) {
    if (values.elements() > 0 && values != keys.narrowed(item.layer.v_dim)) {
      throw BadInput(
          "a latent case has no {} of its own, and this one is not the first {} channels of its "
          "keys",
          name, item.layer.v_dim);
    }
    values = {};
  };
  drop("v", item.v, item.k);
  drop("extra_values", item.extra_values, item.extra_keys);
}

/// A file's fp8 keys are what the cache stores. Multiplied by the scale they become inputs that
/// append turns back into the same fp8 values.
void dequantise(Tensor& tensor, double scale, DType dtype) {
  if (!is_byte_float(tensor.dtype())) return;
  std::vector<double> values = tensor.values();
  for (double& value : values) value *= scale;
  tensor = Tensor(dtype, tensor.shape(), values);
}

template <class T>
Tensor list_tensor(DType dtype, const std::vector<T>& list) {
  return {dtype, {std::ssize(list)}, std::vector<double>(list.begin(), list.end())};
}

}  // namespace

std::vector<std::string> tensor_names() {
  std::vector<std::string> names{"q", "k", "v", "q_lens", "kv_lens", "q_offset"};
  for (const QueryTerm& row : query_terms()) names.push_back(row.term.name);
  for (const HeadTerm& row : head_terms()) names.push_back(row.term.name);
  names.insert(names.end(), {"extra_keys", "extra_values", "extra_lens", "out", "lse", "k_cache",
                             "v_cache", "page_table"});
  return names;
}

void apply_settings(Layer& layer, const LayerSettings& metadata, LayerSettings settings) {
  std::vector<std::string> known;
  for (const ScalarTerm& row : case_terms()) known.push_back(row.term.name);
  for (const auto& [name, text] : metadata) {
    if (std::ranges::count(known, name) == 0 && similar_name(name, known)) {
      throw unknown_name("metadata key", name, known);
    }
    settings.try_emplace(name, text);
  }
  for (const ScalarTerm& row : case_terms()) {
    if (settings.contains(row.term.name)) row.set(layer, settings.at(row.term.name));
  }
}

std::optional<int64_t> scalar_q_offset(const LayerSettings& metadata, LayerSettings settings) {
  return setting<std::optional<int64_t>>("q_offset", metadata, std::move(settings));
}

void add_latent_values(TensorFile& file, const LayerSettings& overrides) {
  if (setting<std::optional<bool>>("latent", file.metadata, overrides) != true) return;
  const auto v_dim = setting<std::optional<int64_t>>("v_dim", file.metadata, overrides);
  std::optional<int64_t> width = v_dim;
  for (const auto& [keys, values] :
       {std::pair{"k", "v"}, {"k_cache", "v_cache"}, {"extra_keys", "extra_values"}}) {
    const auto found = file.tensors.find(keys);
    if (found == file.tensors.end() || found->second.shape().empty()) continue;
    const int64_t dim = found->second.shape().back();
    if (file.tensors.contains(values)) {
      const Shape& shape = file.tensors.at(values).shape();
      if (!width && !shape.empty()) width = shape.back();
      continue;
    }
    if (!width)
      throw BadInput("a latent case needs v_dim: how many of k's {} channels are the values", dim);
    require_range("v_dim of a latent case", *width, 1, dim);
    file.tensors[values] = found->second.narrowed(*width);
  }
}

void round_inputs(TensorFile& file, const std::string& dtype_name) {
  DType dtype{};
  within("dtype", [&] { from_text(dtype_name, dtype); });
  for (const char* name : {"q", "k", "v", "k_cache", "v_cache", "extra_keys", "extra_values"}) {
    const auto found = file.tensors.find(name);
    if (found == file.tensors.end() || is_byte_float(found->second.dtype())) continue;
    found->second = found->second.as(dtype);
  }
}

Case to_case(TensorFile file, const LayerSettings& overrides) {
  const std::vector<std::string> known = tensor_names();
  for (const auto& [name, tensor] : file.tensors) {
    if (std::ranges::count(known, name) == 0) throw unknown_name("tensor", name, known);
  }
  const std::optional<int64_t> q_offset = scalar_q_offset(
      file.tensors.contains("q_offset") ? LayerSettings{} : file.metadata, overrides);
  add_latent_values(file, overrides);
  TensorTaker tensors(file.tensors);
  Case item{.q = tensors.take("q", 3, Holds::floats)};
  const FreedPages freed = take_keys(tensors, item);
  take_extra_keys(tensors, item);
  for (Lengths& lengths : item.sequences) lengths.q_offset = q_offset.value_or(lengths.q_offset);
  item.layer = {.q_heads = item.q.shape()[1],
                .kv_heads = item.k.shape()[1],
                .head_dim = item.q.shape()[2],
                .v_dim = item.v.shape()[2],
                .dtype = item.q.dtype(),
                .kv_dtype = item.k.dtype()};
  for (const HeadTerm& row : head_terms())
    item.layer.*row.field = tensors.take_list<float>(row.term.name);
  apply_settings(item.layer, file.metadata, overrides);
  const Shape& q_shape = item.q.shape();
  const Shape& k_shape = item.k.shape();
  if (k_shape[0] > 0 && k_shape[1] > 0 && q_shape[1] % k_shape[1] != 0 &&
      q_shape[0] % k_shape[0] == 0) {
    throw BadInput(
        "kv_heads ({}) must divide q_heads ({}): q {} and k {} look like [heads, tokens, dim], but "
        "must be [tokens, heads, dim]",
        k_shape[1], q_shape[1], format_shape(q_shape), format_shape(k_shape));
  }
  validate(item.layer);
  const auto v_dim = setting<std::optional<int64_t>>(
      "v_dim", item.layer.latent ? file.metadata : LayerSettings(), overrides);
  if (v_dim.value_or(item.layer.v_dim) != item.layer.v_dim)
    throw BadInput("v_dim is {}, but v has {} channels", *v_dim, item.layer.v_dim);
  if (item.layer.latent) drop_latent_values(item);
  for (const Side side : item.layer.stored_sides()) {
    for (Tensor* tensor : {&item.own(side), &item.extra(side)})
      dequantise(*tensor, item.layer.tensor_scale(side), item.layer.dtype);
  }
  for (const QueryTerm& row : query_terms()) {
    if (tensors.has(row.term.name))
      item.*row.field = as_a_case_has_it(row, tensors.take(row.term.name));
  }
  item.out = tensors.take_any("out", 3, Holds::floats);
  item.lse = tensors.take_any("lse", 2, Holds::floats);
  validate(item);
  require_unseen(freed, item);
  return item;
}

Tensor as_a_case_has_it(const QueryTerm& row, Tensor tensor) {
  const std::string& name = row.term.name;
  const Shape shape = tensor.shape();
  if (row.form == TermForm::list && shape.size() == 2) tensor.reshape({shape[0], 1, shape[1]});
  if (row.form == TermForm::ranges && shape.size() == 2) tensor.reshape({1, shape[0], shape[1]});
  require_kind(name, tensor, row.form == TermForm::single ? 1 : 3, kind_of(row.dtype));
  if (row.form == TermForm::single) tensor.reshape({shape[0], 1, 1});
  if (row.dtype == DType::i32 && tensor.dtype() != DType::i32) {
    for (const double value : tensor.values()) {
      if (std::abs(value) > INT32_MAX)
        throw BadInput("{} holds {}, which is out of range", name, value);
    }
  }
  return tensor.as(row.dtype);
}

Tensor as_users_have_it(const QueryTerm& row, Tensor tensor) {
  if (row.form == TermForm::single) tensor.reshape({tensor.elements()});
  return tensor;
}

TensorFile to_tensor_file(const Case& item) {
  const auto lengths = [&](int64_t Lengths::*field) {
    std::vector<int64_t> list;
    list.reserve(item.sequences.size());
    for (const Lengths& sequence : item.sequences) list.push_back(sequence.*field);
    return list_tensor(DType::i64, list);
  };
  TensorFile file{{{"q", item.q},
                   {"k", item.k},
                   {"q_lens", lengths(&Lengths::q_len)},
                   {"kv_lens", lengths(&Lengths::kv_len)},
                   {"q_offset", lengths(&Lengths::q_offset)}}};
  if (item.layer.latent) {
    file.metadata["v_dim"] = to_text(item.layer.v_dim);
  } else {
    file.tensors["v"] = item.v;
  }
  if (item.extra_indices) {
    file.tensors["extra_lens"] = list_tensor(DType::i64, item.extra_lens);
    file.tensors["extra_keys"] = item.extra_keys;
    if (!item.layer.latent) file.tensors["extra_values"] = item.extra_values;
  }
  if (item.out) file.tensors["out"] = *item.out;
  if (item.lse) file.tensors["lse"] = *item.lse;
  for (const ScalarTerm& row : case_terms()) {
    if (row.is_on(item.layer)) file.metadata[row.term.name] = row.get(item.layer);
  }
  for (const HeadTerm& row : head_terms()) {
    const std::vector<float>& values = item.layer.*row.field;
    if (!values.empty()) file.tensors[row.term.name] = list_tensor(DType::f32, values);
  }
  for (const QueryTerm& row : query_terms()) {
    if (const auto& tensor = item.*row.field)
      file.tensors[row.term.name] = as_users_have_it(row, *tensor);
  }
  return file;
}

}  // namespace attnlab
