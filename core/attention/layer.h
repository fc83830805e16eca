// What one attention layer computes. docs/semantics.md gives the rules, and terms.h has a row for
// each option.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/support/dtype.h"

namespace attnlab {

using std::int64_t;

/// The scalar options of the mask and the score.
struct Spec {
  bool causal = true;
  int64_t prefix = 0;
  std::optional<int64_t> window;  ///< counts the query's own token
  int64_t sink_tokens = 0;
  std::optional<int64_t> lookahead;
  std::optional<int64_t> local_block;
  std::optional<double> scale;  ///< 1 / sqrt(head_dim) if absent
  std::optional<double> softcap;

  bool operator==(const Spec&) const = default;
};

struct Layer {
  int64_t q_heads = 32;
  int64_t kv_heads = 8;
  int64_t head_dim = 128;
  int64_t v_dim = 128;
  DType dtype = DType::bf16;     ///< q, out, and keys and values on their way into the cache
  DType kv_dtype = DType::bf16;  ///< the cache
  double k_scale = 1;            ///< value = stored * scale
  double v_scale = 1;
  Spec spec;
  std::vector<float> alibi_slopes;  ///< [q_heads] or empty
  std::vector<float> sink_logits;   ///< [q_heads] or empty

  int64_t group() const { return q_heads / kv_heads; }
  double scale() const;
  /// Whether appending converts keys and values, instead of copying them.
  bool converts_kv() const { return kv_dtype != dtype || k_scale != 1 || v_scale != 1; }
};

inline constexpr int64_t max_heads = 1 << 12;
inline constexpr int64_t max_dim = 1 << 14;

/// Each throws BadInput.
void validate(const Spec& spec);
void validate(const Layer& layer);

}  // namespace attnlab
