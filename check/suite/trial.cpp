#include "check/suite/trial.h"

#include <algorithm>
#include <array>

#include "core/support/option.h"

namespace attnlab::conformance {
namespace {

std::string describe_extras(bool alibi, bool sink_logits, const MaskShape& masks) {
  const auto per_head = [](int64_t heads) { return heads > 1 ? " per head" : ""; };
  return fmt::format("{}{}{}{}{}{}", alibi ? ", ALiBi" : "", sink_logits ? ", sink logits" : "",
                     masks.mask_heads > 0 ? ", a mask" : "", per_head(masks.mask_heads),
                     masks.bias_heads > 0 ? ", a bias" : "", per_head(masks.bias_heads));
}

}  // namespace

int64_t Trial::longest_kv_len() const { return Case{.sequences = sequences}.longest_kv_len(); }

Features Trial::features() const {
  Problem problem{.layer = layer, .masks = masks, .options = run.kernel};
  bool in_chunks = false;
  for (const Lengths& lengths : sequences) {
    problem.sequences.push_back(
        {.q_len = lengths.q_len, .q_offset = lengths.q_offset, .kv_len = lengths.kv_len});
    in_chunks = in_chunks || lengths.q_len > run.chunk;
  }
  // A chunk that sees later keys does not end at the last of them.
  const bool sees_ahead = !layer.spec.causal || layer.spec.prefix > 0;
  return problem.features() | (alibi ? ATTNLAB_ALIBI : 0) |
         (sink_logits ? ATTNLAB_SINK_LOGITS : 0) | (in_chunks && sees_ahead ? ATTNLAB_Q_OFFSET : 0);
}

std::string describe_lengths(const std::vector<Lengths>& sequences) {
  constexpr size_t most = 4;
  std::vector<std::string> parts;
  for (const Lengths& lengths : std::span(sequences).first(std::min(most, sequences.size()))) {
    parts.push_back(counted(lengths.q_len, "query", "queries") + " on " +
                    counted(lengths.kv_len, "key"));
    if (lengths.q_offset != lengths.kv_len - lengths.q_len) {
      parts.back() += fmt::format(" from position {}", lengths.q_offset);
    }
  }
  if (sequences.size() > most) parts.push_back(fmt::format("{} more", sequences.size() - most));
  return join(parts, " + ");
}

std::string describe_options(const Layer& layer) {
  const Layer plain{.dtype = layer.dtype, .kv_dtype = layer.dtype};
  std::string text;
  for (const Option<Layer>& option : layer_options()) {
    if (option.get(layer) == option.get(plain)) continue;
    text += option.name == "causal" ? ", not causal" : ", " + option.name + " " + option.get(layer);
  }
  return text;
}

std::string describe(const Layer& layer) {
  std::string text =
      fmt::format("{}/{} heads of dim {}", layer.q_heads, layer.kv_heads, layer.head_dim);
  if (layer.v_dim != layer.head_dim) text += fmt::format(" and v_dim {}", layer.v_dim);
  return text + ", " + to_text(layer.dtype) + describe_options(layer);
}

std::string describe(const Case& item) {
  const Layer& layer = item.layer;
  return describe_lengths(item.sequences) + "; " + describe(layer) +
         describe_extras(!layer.alibi_slopes.empty(), !layer.sink_logits.empty(),
                         CaseTokens(item).masks());
}

std::string describe(const Trial& trial) {
  static constexpr std::array scores{"equal", "normal", "sharp", "hugely positive",
                                     "hugely negative"};
  static constexpr std::array values{"probe", "mixed", "steady", "large"};
  return fmt::format(
      "{}; {}{}; {} scores, {} values", describe_lengths(trial.sequences), describe(trial.layer),
      describe_extras(trial.alibi, trial.sink_logits, trial.masks),
      scores[static_cast<size_t>(trial.scores)], values[static_cast<size_t>(trial.values)]);
}

std::string describe(const RunOptions& run) {
  const CacheOptions& cache = run.cache;
  std::string text = fmt::format("{} {} cache, pages of {}", to_text(cache.kind),
                                 to_text(cache.layout), cache.page_size);
  if (cache.k_strides) text += ", k_strides " + to_text(cache.k_strides);
  if (cache.v_strides) text += ", v_strides " + to_text(cache.v_strides);
  if (cache.token_pad != 0) text += fmt::format(", token_pad {}", cache.token_pad);
  if (cache.page_pad != 0) text += fmt::format(", page_pad {}", cache.page_pad);
  if (run.chunk != whole_chunk) text += fmt::format(", chunks of {}", run.chunk);
  return text;
}

}  // namespace attnlab::conformance
