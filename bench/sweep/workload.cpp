#include "bench/sweep/workload.h"

#include <algorithm>

#include "core/attention/drawn_terms.h"
#include "core/attention/visible_keys.h"
#include "core/support/integer.h"
#include "reference/expected.h"

namespace attnlab {
namespace {

double flops_per_pair(const Layer& layer) {
  return static_cast<double>(2 * layer.q_heads * (layer.head_dim + layer.v_dim));
}

Effort effort_of(const Layer& layer, SeenKeys seen) {
  return {seen.pairs * flops_per_pair(layer), seen.distinct * kv_bytes_per_token(layer)};
}

/// The lists of a step, as entries and as slots, and the cache of the extra keys.
int64_t drawn_bytes(const Point& point, int64_t queries) {
  const QueryExtents extents = drawn_extents(point.layer, point.length());
  int64_t each =
      checked_product({drawn_extra_len(point.layer, point.length()), token_bytes(point.layer)});
  for (const Extent lists : {extents.indices, extents.extra_indices})
    each = checked_sum(
        {each, checked_product({queries, lists.heads, lists.width, 2 * sizeof(int32_t)})});
  return checked_product({point.requests(), each});
}

Job mixed_job(const Point& point) {
  return {.kv_len = point.context + 1, .q_offset = point.context, .q_len = 1};
}

/// Of `count` requests that each run the job in so many steps.
Effort rough_effort(const Layer& layer, const Job& job, int64_t count, int64_t steps) {
  const Job middle{0, job.kv_len, job.q_offset + job.q_len / 2, 1};
  const double keys = static_cast<double>(count) *
                      static_cast<double>(keys_with_drawn_terms(
                          layer, middle.q_offset, count_visible_keys(layer.spec, middle)));
  return effort_of(layer,
                   {keys * static_cast<double>(job.q_len), keys * static_cast<double>(steps)});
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

double tokens_in(const Point& point, Phase phase) {
  const int64_t mixed = phase == Phase::decode ? 0 : point.mixed;
  return static_cast<double>(point.batch * positions_of(point, phase).q_len + mixed);
}

std::vector<Job> prefill_jobs(const Point& point) {
  std::vector<Job> jobs(point.batch, positions_of(point, Phase::prefill));
  jobs.resize(point.requests(), mixed_job(point));
  for (RequestId request = 0; request < point.requests(); ++request)
    jobs[request].request = request;
  return jobs;
}

Effort& Effort::operator+=(const Effort& other) {
  flops += other.flops;
  kv_bytes += other.kv_bytes;
  return *this;
}

double kv_bytes_per_token(const Layer& layer) { return static_cast<double>(token_bytes(layer)); }

Effort attend_effort(const Layer& layer, std::span<const Sequence> step) {
  Effort effort;
  for (const Sequence& sequence : step) {
    const auto visible = [&](int64_t first, int64_t count) {
      return count_visible_keys(layer.spec, {0, sequence.kv_len, first, count});
    };
    double pairs = 0;
    for (int64_t at = sequence.q_offset; at < sequence.q_offset + sequence.q_len; ++at)
      pairs += static_cast<double>(keys_with_drawn_terms(layer, at, visible(at, 1)));
    const int64_t held =
        visible(sequence.q_offset, sequence.q_len) + drawn_extra_len(layer, sequence.kv_len);
    effort += effort_of(layer, {pairs, std::min(pairs, static_cast<double>(held))});
  }
  return effort;
}

Effort attend_effort(const StagedStep& step) {
  const Problem& problem = step.problem();
  return problem.extents.picks_keys() ? effort_of(problem.layer, step.tensors().count_seen_keys())
                                      : attend_effort(problem.layer, problem.sequences);
}

Effort rough_effort(const Point& point, Phase phase) {
  const Job whole = positions_of(point, phase);
  if (whole.q_len == 0) return {};
  if (phase != Phase::prefill) return rough_effort(point.layer, whole, point.batch, whole.q_len);
  Effort effort = rough_effort(point.layer, mixed_job(point), point.mixed, 1);
  return effort +=
         rough_effort(point.layer, whole, point.batch, ceil_div(whole.q_len, point.run.chunk));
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
  const int64_t step_tokens = checked_sum({checked_product({point.batch, queries}), point.mixed});
  const int64_t head_bytes = (layer.head_dim + layer.v_dim) * size_of(layer.dtype);
  const int64_t page_lists = checked_product(
      {point.requests(), ceil_div(point.length(), point.run.cache.page_size), sizeof(PageId)});
  const int64_t step =
      checked_sum({checked_product({step_tokens, layer.q_heads, head_bytes + 4}),
                   checked_product({point.requests(), appended, layer.kv_heads, head_bytes}),
                   page_lists, drawn_bytes(point, queries)});
  const int64_t keys_in_view = keys_with_drawn_terms(
      layer, point.length(),
      count_visible_keys(layer.spec, {0, point.length(), point.length() - queries, queries}));
  const int64_t results_in_float64 =
      checked_product({queries, layer.q_heads, layer.v_dim, 3 * sizeof(double)});
  constexpr int64_t bookkeeping_per_request = 512;
  return {.device = checked_sum({cache_for(point).bytes, step}),
          .host = checked_sum({step, checked_product({page_lists, 4}),
                               checked_product({point.requests(), bookkeeping_per_request}),
                               oracle_bytes(layer, keys_in_view), results_in_float64})};
}

}  // namespace attnlab
