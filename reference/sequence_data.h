#pragma once

#include <functional>
#include <span>

#include "core/attention/token_source.h"

namespace attnlab {

/// One sequence as the oracle reads it: a vector at a time, and only the keys that a query sees.
struct SequenceData {
  using Reader = std::function<void(int64_t position, int64_t head, std::span<double> vector)>;

  int64_t kv_len = 0;
  Reader query, key, value;
  /// The bias at a query, head and key, with -inf where the mask is false. May be empty.
  std::function<double(int64_t position, int64_t head, int64_t key)> bias;
};

/// Keys and values come as the cache stores them: rounded to its dtype. `layer` and `tokens` must
/// outlive the result.
SequenceData sequence_data(const Layer& layer, const TokenSource& tokens, RequestId request,
                           int64_t kv_len);

/// The entry for a head and key, given a query's rows of mask and bias, which may be absent.
double combined_bias(const QueryExtents& extents, const std::byte* mask, const std::byte* bias,
                     int64_t head, int64_t key);

}  // namespace attnlab
