#include "bench/sweep/sample.h"

#include <algorithm>
#include <numeric>

#include "core/support/random.h"

namespace attnlab {
namespace {

/// The work that verifying a phase may cost, in FLOPs of attention. The oracle takes a few tenths
/// of a second for this many.
constexpr double sampling_budget = 1e9;
/// What fetching a byte of K or V costs the oracle, in the same unit.
constexpr double cost_per_byte = 8;

double cost_of_everything(const Point& point, Phase phase, double tokens) {
  if (phase == Phase::append) return tokens * kv_bytes_per_token(point.layer) * 8 * cost_per_byte;
  const Effort effort = rough_effort(point, phase);
  return effort.flops + effort.kv_bytes * cost_per_byte;
}

/// Positions where a chunk, a page or a rule of the mask begins, and so faults are likeliest.
std::vector<int64_t> boundaries(const Point& point, const Job& job) {
  const Spec& spec = point.layer.spec;
  const int64_t first = job.q_offset;
  const auto next_multiple = [&](int64_t size) { return (first / size + 1) * size; };
  const int64_t window = spec.window.value_or(0);
  return {first + point.run.chunk,
          first + (job.q_len - 1) / point.run.chunk * point.run.chunk,
          next_multiple(point.run.cache.page_size),
          spec.local_block ? next_multiple(*spec.local_block) : 0,
          window,
          window + spec.sink_tokens,
          spec.prefix};
}

}  // namespace

Sample::Sample(const Point& point, Phase phase, Verify verify, int64_t seed) {
  const Job job = positions_of(point, phase);
  const double tokens = static_cast<double>(point.batch) * static_cast<double>(job.q_len);
  const double cost = cost_of_everything(point, phase, tokens);
  everything_ = verify == Verify::full || cost <= sampling_budget;
  if (everything_) return;

  const int64_t first = job.q_offset;
  const int64_t last = first + job.q_len - 1;
  const RequestId last_request = point.batch - 1;
  chosen_ = {{0, first}, {0, last}, {last_request, first}, {last_request, last}};
  for (const int64_t boundary : boundaries(point, job)) {
    if (boundary > first && boundary <= last) chosen_.insert({{0, boundary - 1}, {0, boundary}});
  }
  // Requests take turns, so that a large batch is covered evenly.
  Random random{seed, static_cast<int64_t>(phase)};
  const RequestId start = random.below(point.batch);
  const auto draws =
      static_cast<int64_t>(std::clamp(tokens * sampling_budget / cost / 2, 2.0, 64.0));
  for (int64_t draw = 0; draw < draws; ++draw) {
    chosen_.insert({(start + draw) % point.batch, first + random.below(job.q_len)});
  }
}

std::vector<int64_t> Sample::positions(RequestId request, int64_t first, int64_t count) const {
  std::vector<int64_t> positions(everything_ ? count : 0);
  std::iota(positions.begin(), positions.end(), first);
  const auto end = chosen_.lower_bound({request, first + count});
  for (auto chosen = chosen_.lower_bound({request, first}); chosen != end; ++chosen) {
    positions.push_back(chosen->second);
  }
  return positions;
}

}  // namespace attnlab
