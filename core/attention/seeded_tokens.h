#pragma once

#include "core/attention/token_source.h"
#include "core/support/tensor.h"

namespace attnlab {

/// Standard normal data that is a function of seed, request and position alone. Each token is a
/// stretch of one fixed pool of numbers, at a hashed offset, so any length costs no memory and
/// filling a cache runs at the speed of a copy.
class SeededTokens final : public TokenSource {
 public:
  SeededTokens(const Layer& layer, int64_t seed);

  const std::byte* query(RequestId request, int64_t position) const override;
  const std::byte* key(RequestId request, int64_t position) const override;
  const std::byte* value(RequestId request, int64_t position) const override;

 private:
  const std::byte* stretch(int64_t role, RequestId request, int64_t position) const;

  int64_t seed_;
  Tensor pool_;
};

}  // namespace attnlab
