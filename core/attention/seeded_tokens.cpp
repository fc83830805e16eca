#include "core/attention/seeded_tokens.h"

#include <algorithm>

#include "core/attention/drawn_terms.h"

namespace attnlab {
namespace {

constexpr int64_t pool_offsets = 1 << 18;

/// The latest pool is kept, since a sweep asks for it again in every round of every rival.
Tensor normal_pool(const Layer& layer, int64_t seed) {
  const int64_t count = pool_offsets + layer.q_heads * std::max(layer.head_dim, layer.v_dim);
  thread_local std::pair<int64_t, Tensor> latest;
  auto& [its_seed, pool] = latest;
  if (its_seed == seed && pool.shape() == Shape{count} && pool.dtype() == layer.dtype) return pool;
  std::vector<double> values(count);
  Random random{seed};
  for (double& value : values) value = random.normal();
  latest = {seed, {layer.dtype, {count}, values}};
  return pool;
}

}  // namespace

SeededTokens::SeededTokens(const Layer& layer, int64_t seed, Span drafts)
    : layer_(layer), seed_(seed), drafts_(drafts), pool_(normal_pool(layer, seed)) {}

const std::byte* SeededTokens::query(RequestId request, int64_t position) const {
  return stretch(0, request, position);
}

const std::byte* SeededTokens::key(RequestId request, int64_t position) const {
  return stretch(1, request, position);
}

const std::byte* SeededTokens::value(RequestId request, int64_t position) const {
  return stretch(2, request, position);
}

QueryExtents SeededTokens::extents(int64_t longest) const { return drawn_extents(layer_, longest); }

const std::byte* SeededTokens::term_row(const QueryTerm& row, Extent extent, RequestId request,
                                        int64_t position) const {
  thread_local std::vector<int32_t> entries;
  entries.resize(extent.heads * extent.width);
  const Random random{seed_, static_cast<int64_t>(row.term.feature), request, position};
  draw_row(layer_, row, extent, random, position, drafts_, entries);
  return reinterpret_cast<const std::byte*>(entries.data());
}

int64_t SeededTokens::extra_len(RequestId /*request*/, int64_t kv_len) const {
  return drawn_extra_len(layer_, kv_len);
}

const std::byte* SeededTokens::extra_vectors(Side side, RequestId request, int64_t index) const {
  return stretch(side == Side::k ? 3 : 4, request, index);
}

const std::byte* SeededTokens::stretch(int64_t role, RequestId request, int64_t position) const {
  return pool_.row(Random{seed_, role, request, position}.below(pool_offsets));
}

}  // namespace attnlab
