#pragma once

#include <cstddef>

#include "core/attention/step.h"

namespace attnlab {

struct QueryTerm;

/// One query's part of a tensor: [heads, width]. With 0 heads, the tensor is absent.
struct Extent {
  int64_t heads = 0;
  int64_t width = 0;
};

/// One for each of query_terms().
struct QueryExtents {
  Extent mask, bias;
};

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

  virtual QueryExtents extents() const { return {}; }
  /// A query's part of a term's tensor, or null if that is absent.
  virtual const std::byte* term_row(const QueryTerm&, RequestId, int64_t /*position*/) const {
    return nullptr;
  }
};

}  // namespace attnlab
