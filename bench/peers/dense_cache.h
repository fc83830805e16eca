// K and V as libraries without paging take them.
#pragma once

#include "bench/peers/step.h"

namespace attnlab::peers {

/// [batch, kv_heads, keys, dim], of requests that are alike. A latent V is a part of K.
struct DenseCache {
  View k, v;
  /// Under lists of keys, which change from step to step, this gathers them. It is timed.
  Call refresh = [] {};
};

/// Copies the keys from `first_key` on, or makes room for those that the requests list. A
/// transposed V has its keys side by side in memory.
DenseCache make_dense_cache(const Step& step, int64_t first_key, bool transposes_v = false);

}  // namespace attnlab::peers
