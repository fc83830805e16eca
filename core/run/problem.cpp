#include "core/run/problem.h"

#include <array>

#include "core/support/error.h"
#include "core/support/text.h"

namespace attnlab {

std::vector<std::string> feature_names(Features features) {
  static constexpr std::array in_bit_order{
      "window",      "sink_tokens", "non_causal", "prefix",
      "lookahead",   "local_block", "softcap",    "alibi",
      "sink_logits", "mask",        "bias",       "v_dim",
      "q_offset",    "empty_rows",  "kv_dtype",   "batch_invariant",
      "lse"};
  static_assert(Features{1} << in_bit_order.size() == all_features + 1);
  std::vector<std::string> names;
  for (size_t bit = 0; bit < in_bit_order.size(); ++bit) {
    if ((features >> bit & 1) != 0) names.emplace_back(in_bit_order[bit]);
  }
  return names;
}

std::string format_tuning(const Tuning& tuning) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : tuning) pairs.push_back(fmt::format("{}={}", name, value));
  return join(pairs, ";");
}

Tuning parse_tuning(const std::string& text) {
  Tuning tuning;
  if (means_none(text)) return tuning;
  for (const std::string& pair : split(text, ';')) {
    const std::vector<std::string> sides = split(pair, '=');
    if (sides.size() != 2) throw BadInput("expected name=value, got '{}'", pair);
    tuning[sides[0]] = sides[1];
  }
  return tuning;
}

int64_t Problem::query_tokens() const {
  return sequences.empty() ? 0 : sequences.back().q_begin + sequences.back().q_len;
}

int64_t Problem::appended_tokens() const {
  return sequences.empty() ? 0 : sequences.back().append_begin + sequences.back().append_len;
}

Features Problem::features() const {
  Features needed = 0;
  const auto need = [&](attnlab_feature feature, bool used) { needed |= used ? feature : 0; };
  const Spec& spec = layer.spec;
  need(ATTNLAB_WINDOW, spec.window.has_value());
  need(ATTNLAB_SINK_TOKENS, spec.window && spec.sink_tokens > 0);
  need(ATTNLAB_NON_CAUSAL, !spec.causal);
  need(ATTNLAB_PREFIX, spec.prefix > 0);
  need(ATTNLAB_LOOKAHEAD, spec.lookahead.has_value());
  need(ATTNLAB_LOCAL_BLOCK, spec.local_block.has_value());
  need(ATTNLAB_SOFTCAP, spec.softcap.has_value());
  need(ATTNLAB_ALIBI, !layer.alibi_slopes.empty());
  need(ATTNLAB_SINK_LOGITS, !layer.sink_logits.empty());
  need(ATTNLAB_MASK, masks.mask_heads > 0);
  need(ATTNLAB_BIAS, masks.bias_heads > 0);
  need(ATTNLAB_V_DIM, layer.v_dim != layer.head_dim);
  need(ATTNLAB_KV_DTYPE, layer.converts_kv());
  need(ATTNLAB_BATCH_INVARIANT, options.batch_invariant);
  for (const Sequence& sequence : sequences) {
    if (sequence.q_len == 0) continue;
    const int64_t q_end = sequence.q_offset + sequence.q_len;
    need(ATTNLAB_Q_OFFSET, q_end != sequence.kv_len);
    need(ATTNLAB_EMPTY_ROWS, sequence.q_offset < 0 || q_end > sequence.kv_len);
  }
  return needed;
}

}  // namespace attnlab
