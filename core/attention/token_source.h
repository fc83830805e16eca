#pragma once

#include <cstddef>

#include "core/attention/step.h"
#include "core/support/span.h"

namespace attnlab {

struct QueryTerm;

/// One query's part of a tensor: [heads, width]. With 0 heads, the tensor is absent.
struct Extent {
  int64_t heads = 0;
  int64_t width = 0;
};

/// One for each of query_terms().
struct QueryExtents {
  Extent mask, bias, indices, extra_indices, parents, spans;

  /// Whether a query's keys are more than its position and a mask can say.
  bool picks_keys() const {
    return indices.heads + extra_indices.heads + parents.heads + spans.heads > 0;
  }
};

/// The data of a run, by request and position, in host memory and in the layer's dtype.
class TokenSource {
 public:
  virtual ~TokenSource() = default;

  /// [q_heads, head_dim]
  virtual const std::byte* query(RequestId request, int64_t position) const = 0;
  /// [kv_heads, head_dim]
  virtual const std::byte* key(RequestId request, int64_t position) const = 0;
  /// [kv_heads, v_dim]. Nobody asks for it in a latent layer.
  virtual const std::byte* value(RequestId request, int64_t position) const = 0;
  const std::byte* vectors(Side side, RequestId request, int64_t position) const {
    return side == Side::k ? key(request, position) : value(request, position);
  }

  /// For requests of up to `longest` keys.
  virtual QueryExtents extents(int64_t /*longest*/) const { return {}; }
  /// A query's part of a term's tensor, which must be present and have this extent. It may last
  /// only until the thread's next call.
  virtual const std::byte* term_row(const QueryTerm&, Extent, RequestId,
                                    int64_t /*position*/) const {
    return nullptr;
  }
  /// The positions of the queries that `parents` arranges in a tree.
  virtual Span drafts(RequestId) const { return {}; }

  /// The extra keys that a request has beside `kv_len` of its own.
  virtual int64_t extra_len(RequestId, int64_t /*kv_len*/) const { return 0; }
  virtual const std::byte* extra_vectors(Side, RequestId, int64_t /*index*/) const {
    return nullptr;
  }
};

}  // namespace attnlab
