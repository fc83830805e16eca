#pragma once

#include "core/attention/token_source.h"
#include "core/support/tensor.h"

namespace attnlab {

/// Standard normal data that is a function of seed, request and position alone. Each token is a
/// stretch of one fixed pool of numbers, at a hashed offset, so any length costs no memory and
/// filling a cache runs at the speed of a copy.
class SeededTokens final : public TokenSource {
 public:
  /// `drafts` are the positions of every request's tree, if the layer has one drawn.
  SeededTokens(const Layer& layer, int64_t seed, Span drafts = {});

  const std::byte* query(RequestId request, int64_t position) const override;
  const std::byte* key(RequestId request, int64_t position) const override;
  const std::byte* value(RequestId request, int64_t position) const override;
  QueryExtents extents(int64_t longest) const override;
  const std::byte* term_row(const QueryTerm& row, Extent extent, RequestId request,
                            int64_t position) const override;
  Span drafts(RequestId /*request*/) const override { return drafts_; }
  int64_t extra_len(RequestId request, int64_t kv_len) const override;
  const std::byte* extra_vectors(Side side, RequestId request, int64_t index) const override;

 private:
  const std::byte* stretch(int64_t role, RequestId request, int64_t position) const;

  Layer layer_;
  int64_t seed_;
  Span drafts_;
  Tensor pool_;
};

}  // namespace attnlab
