// K and V as libraries without paging take them.
#pragma once

#include "bench/peers/step.h"
#include "core/support/span.h"

namespace attnlab::peers {

/// [batch, kv_heads, keys, dim], of requests that are alike. A latent V is a part of K.
struct DenseCache {
  View k, v;
  /// Under lists of keys, which change from step to step, this gathers them. It is timed.
  Call refresh = [] {};
};

/// Copies the given keys, or makes room for those that the requests list. A
/// transposed V has its keys side by side in memory.
DenseCache make_dense_cache(const Step& step, Span given, bool transposes_v = false);

}  // namespace attnlab::peers
