#include "bench/sweep/workload.h"

#include <algorithm>

#include "core/attention/visible_keys.h"
#include "core/support/integer.h"
#include "reference/expected.h"

namespace attnlab {
namespace {

double flops_per_pair(const Layer& layer) {
  return static_cast<double>(2 * layer.q_heads * (layer.head_dim + layer.v_dim));
}

}  // namespace

std::vector<Phase> phases_of(const Point& point) {
  std::vector<Phase> phases{Phase::prefill, Phase::decode, Phase::append};
  std::erase_if(phases, [&](Phase phase) { return positions_of(point, phase).q_len == 0; });
  return phases;
}

Job positions_of(const Point& point, Phase phase) {
  const int64_t prompt_end = point.context + point.prompt;
  const int64_t begin = phase == Phase::decode ? prompt_end : point.context;
  const int64_t end = phase == Phase::prefill ? prompt_end : point.length();
  return {.kv_len = end, .q_offset = begin, .q_len = end - begin};
}

Effort& Effort::operator+=(const Effort& other) {
  flops += other.flops;
  kv_bytes += other.kv_bytes;
  return *this;
}

double kv_bytes_per_token(const Layer& layer) {
  return static_cast<double>(layer.kv_heads * (layer.head_dim + layer.v_dim) *
                             size_of(layer.kv_dtype));
}

Effort attend_effort(const Layer& layer, std::span<const Sequence> step) {
  Effort effort;
  for (const Sequence& sequence : step) {
    const auto seen = [&](int64_t first, int64_t count) {
      return static_cast<double>(
          count_visible_keys(layer.spec, {0, sequence.kv_len, first, count}));
    };
    effort.kv_bytes += seen(sequence.q_offset, sequence.q_len) * kv_bytes_per_token(layer);
    for (int64_t i = 0; i < sequence.q_len; ++i) {
      effort.flops += seen(sequence.q_offset + i, 1) * flops_per_pair(layer);
    }
  }
  return effort;
}

Effort rough_effort(const Point& point, Phase phase) {
  const Job whole = positions_of(point, phase);
  if (whole.q_len == 0) return {};
  const Job middle{0, whole.kv_len, whole.q_offset + whole.q_len / 2, 1};
  const double keys = static_cast<double>(point.batch) *
                      static_cast<double>(count_visible_keys(point.layer.spec, middle));
  const int64_t steps =
      phase == Phase::prefill ? ceil_div(whole.q_len, point.run.chunk) : whole.q_len;
  return {keys * static_cast<double>(whole.q_len) * flops_per_pair(point.layer),
          keys * static_cast<double>(steps) * kv_bytes_per_token(point.layer)};
}

MemoryNeed memory_need(const Point& point) {
  const Layer& layer = point.layer;
  const int64_t chunk = point.run.chunk;
  const int64_t queries = std::clamp<int64_t>(point.prompt, 1, chunk);
  // The first chunk of a mask that looks ahead appends more than its own keys.
  const int64_t first_chunk_end =
      keys_needed(layer.spec, {0, point.context + point.prompt, point.context, queries});
  const int64_t appended =
      std::max({queries, std::min(point.context, chunk), first_chunk_end - point.context});
  const int64_t head_bytes = (layer.head_dim + layer.v_dim) * size_of(layer.dtype);
  const int64_t page_lists = checked_product(
      {point.batch, ceil_div(point.length(), point.run.cache.page_size), sizeof(PageId)});
  const int64_t step = checked_sum(
      {checked_product({point.batch, queries, layer.q_heads, head_bytes + 4}),
       checked_product({point.batch, appended, layer.kv_heads, head_bytes}), page_lists});
  const int64_t keys_in_view =
      count_visible_keys(layer.spec, {0, point.length(), point.length() - queries, queries});
  const int64_t results_in_float64 =
      checked_product({queries, layer.q_heads, layer.v_dim, 3 * sizeof(double)});
  constexpr int64_t bookkeeping_per_request = 512;
  return {.device = checked_sum({cache_for(point).bytes, step}),
          .host = checked_sum({step, checked_product({page_lists, 4}),
                               checked_product({point.batch, bookkeeping_per_request}),
                               oracle_bytes(layer, keys_in_view), results_in_float64})};
}

}  // namespace attnlab
