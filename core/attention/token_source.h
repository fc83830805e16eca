#pragma once

#include <cstddef>

#include "core/attention/step.h"
#include "core/run/problem.h"

namespace attnlab {

/// The data of a run, by request and position, in host memory and in the layer's dtype.
class TokenSource {
 public:
  virtual ~TokenSource() = default;

  /// [q_heads, head_dim]
  virtual const std::byte* query(RequestId request, int64_t position) const = 0;
  /// [kv_heads, head_dim]
  virtual const std::byte* key(RequestId request, int64_t position) const = 0;
  /// [kv_heads, v_dim]
  virtual const std::byte* value(RequestId request, int64_t position) const = 0;

  virtual MaskShape masks() const { return {}; }
  /// bool [mask_heads, width] for a query; asked for only if masks() has a mask.
  virtual const std::byte* mask(RequestId, int64_t /*position*/) const { return nullptr; }
  /// f32 [bias_heads, width], likewise.
  virtual const std::byte* bias(RequestId, int64_t /*position*/) const { return nullptr; }
};

}  // namespace attnlab
