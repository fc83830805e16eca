// What one attention layer computes. docs/semantics.md gives the rules, and terms.h has a row for
// each option.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/attention/row_codec.h"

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

/// How many lists of keys a query has: one, one for each KV head, or one for each query head.
enum class ListHeads { one, kv, q };
constexpr auto choices(ListHeads) { return std::array{"one", "kv", "q"}; }

/// The sizes of tensors that sweeps and checks draw for themselves. A case has the tensors instead.
struct Drawn {
  std::optional<int64_t> top_k;
  ListHeads list_heads = ListHeads::one;
  std::optional<int64_t> extra_ratio;  ///< tokens for each extra key
  std::optional<int64_t> extra_top_k;  ///< absent: all the extra keys
  std::optional<int64_t> tree;         ///< how widely it branches
  std::optional<int64_t> span;         ///< tokens in each

  bool operator==(const Drawn&) const = default;
};

enum class Side { k, v };

struct Layer {
  int64_t q_heads = 32;
  int64_t kv_heads = 8;
  int64_t head_dim = 128;
  int64_t v_dim = 128;
  DType dtype = DType::bf16;  ///< q, out, and keys and values on their way into the cache
  CacheFormat kv_dtype = DType::bf16;
  double k_scale = 1;  ///< value = stored * scale
  double v_scale = 1;
  Spec spec;
  std::vector<float> alibi_slopes;  ///< [q_heads] or empty
  std::vector<float> sink_logits;   ///< [q_heads] or empty
  bool latent = false;              ///< V is the first v_dim channels of K
  int64_t index_block = 1;          ///< keys that an entry of a list names
  Drawn drawn;

  int64_t group() const { return q_heads / kv_heads; }
  double scale() const;
  /// Whether appending converts keys and values, instead of copying them.
  bool converts_kv() const { return kv_dtype != dtype || k_scale != 1 || v_scale != 1; }

  int64_t dim(Side side) const { return side == Side::k ? head_dim : v_dim; }
  /// The side whose rows hold this one.
  Side holder(Side side) const { return latent ? Side::k : side; }
  /// Those that have rows of their own.
  std::span<const Side> stored_sides() const;
  double tensor_scale(Side side) const { return holder(side) == Side::k ? k_scale : v_scale; }
  /// Of the rows that hold a side. Throws BadInput.
  RowCodec codec(Side side) const { return {kv_dtype, dtype, dim(holder(side))}; }
};

/// With a cache that holds keys and values as they come.
Layer without_conversion(Layer layer);

inline constexpr int64_t max_heads = 1 << 12;
inline constexpr int64_t max_dim = 1 << 14;

/// Each throws BadInput.
void validate(const Spec& spec);
void validate(const Layer& layer);

}  // namespace attnlab
