#include "core/attention/seeded_tokens.h"

#include <algorithm>

#include "core/support/random.h"

namespace attnlab {
namespace {

constexpr int64_t pool_offsets = 1 << 18;

Tensor normal_pool(const Layer& layer, int64_t seed) {
  std::vector<double> values(pool_offsets + layer.q_heads * std::max(layer.head_dim, layer.v_dim));
  Random random{seed};
  for (double& value : values) value = random.normal();
  return {layer.dtype, {std::ssize(values)}, values};
}

}  // namespace

SeededTokens::SeededTokens(const Layer& layer, int64_t seed)
    : seed_(seed), pool_(normal_pool(layer, seed)) {}

const std::byte* SeededTokens::query(RequestId request, int64_t position) const {
  return stretch(0, request, position);
}

const std::byte* SeededTokens::key(RequestId request, int64_t position) const {
  return stretch(1, request, position);
}

const std::byte* SeededTokens::value(RequestId request, int64_t position) const {
  return stretch(2, request, position);
}

const std::byte* SeededTokens::stretch(int64_t role, RequestId request, int64_t position) const {
  return pool_.row(Random{seed_, role, request, position}.below(pool_offsets));
}

}  // namespace attnlab
