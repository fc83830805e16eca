#include "serving/tune/prefill_speed.h"

#include <algorithm>
#include <random>

#include "bench/contest/estimate.h"
#include "bench/contest/rounds.h"
#include "bench/sweep/progress.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

double flops_of(const Point& point, int64_t first, int64_t count) {
  const Sequence queries{.q_len = count, .q_offset = first, .kv_len = first + count};
  return attend_effort(point.layer, {&queries, 1}).flops;
}

struct StepRates {
  double seconds_per_flop = 0;
  double seconds_per_append = 0;  ///< of one token
  double step_seconds = 0;
};

struct PrefillTimes {
  double whole = 0;
  double stall = 0;
  double slowest_step = 0;  ///< of one layer
};

class PrefillTimer {
 public:
  PrefillTimer(const Kernel& kernel, const Node& node, const TuneOptions& options)
      : kernel_(kernel), node_(node), options_(options) {}

  PrefillTimes time(int64_t chunk) {
    const std::vector<LayerGroup> groups = node_.groups({chunk, 1});
    const int64_t prompt = groups.front().point.prompt;
    const int64_t rest = prompt % chunk;
    const int64_t whole_chunks = prompt / chunk;
    const ModelCost& cost = options_.cost;
    PrefillTimes times{.whole = static_cast<double>(whole_chunks) * cost.seconds(chunk) +
                                (rest > 0 ? cost.seconds(rest) : 0),
                       .stall = cost.seconds(chunk)};
    for (const LayerGroup& group : groups) {
      const Point& point = group.point;
      const StepRates rates = time_sample(point);
      const auto time_of = [&](int64_t first, int64_t count) {
        return static_cast<double>(group.layers) *
               (flops_of(point, point.context + first, count) * rates.seconds_per_flop +
                static_cast<double>(count) * rates.seconds_per_append);
      };
      times.whole += time_of(0, prompt);
      times.stall += time_of(prompt - chunk, chunk);
      times.slowest_step = std::max(times.slowest_step, rates.step_seconds);
    }
    return times;
  }

 private:
  /// Verifies and times some whole chunks from the middle of the prompt.
  StepRates time_sample(Point point) {
    constexpr int64_t least_tokens = 128;
    const int64_t chunk = point.run.chunk;
    const int64_t steps = std::min(ceil_div(least_tokens, chunk), point.prompt / chunk);
    point.context += (point.prompt - steps * chunk) / 2;
    point.prompt = steps * chunk;
    point.decode = 0;
    MeasureOptions once = options_.measure;
    once.repeats = 1;
    StepRates rates;
    for (const PhaseResult& result : measure(kernel_, point, once, verdicts_)) {
      if (result.status == Status::wrong) throw KernelFailure("chunk {}: {}", chunk, result.reason);
      if (result.phase == Phase::append && result.seconds.empty())
        continue;  // a kernel without one
      if (result.seconds.empty())
        throw Unsupported("cannot time chunk {}: {}", chunk, result.reason);
      if (result.phase == Phase::append) {
        rates.seconds_per_append = result.seconds[0] / static_cast<double>(point.prompt);
      } else {
        rates.seconds_per_flop = result.seconds[0] / result.effort.flops;
        rates.step_seconds = result.seconds[0] / static_cast<double>(steps);
      }
    }
    return rates;
  }

  const Kernel& kernel_;
  const Node& node_;
  const TuneOptions& options_;
  VerdictCache verdicts_;
};

/// Verifies them in rising order, until a step of one layer takes so long that its set-up no longer
/// counts. Returns those.
std::span<Candidate> worth_timing(PrefillTimer& timer, const TuneOptions& options,
                                  std::span<Candidate> candidates, Progress& progress) {
  constexpr double long_step_seconds = 0.5;
  size_t count = 0;
  while (count < candidates.size() && candidates[count].largest_batch > 0) {
    const int64_t chunk = candidates[count++].chunk;
    progress.begin(fmt::format("chunk={}", chunk));
    const bool is_long = timer.time(chunk).slowest_step > long_step_seconds;
    progress.finish();
    if (is_long && options.chunks.empty()) break;
  }
  return candidates.first(count);
}

}  // namespace

void time_candidates(const Kernel& kernel, const Node& node, const TuneOptions& options,
                     std::span<Candidate> candidates) {
  constexpr double seconds_for_rounds = 12;
  PrefillTimer timer(kernel, node, options);
  Progress progress(candidates.size(), 1);
  const auto deadline = deadline_in(seconds_for_rounds);
  candidates = worth_timing(timer, options, candidates, progress);
  if (candidates.empty()) return;

  std::vector<std::vector<double>> wholes(candidates.size()), stalls(candidates.size());
  const auto stalls_too_long = [&](size_t rival) {
    return options.max_stall && median(stalls[rival]) > options.max_stall->seconds;
  };
  const auto time = [&](size_t rival) -> std::vector<std::optional<double>> {
    constexpr size_t rounds_to_judge_a_stall = 3;
    if (stalls[rival].size() >= rounds_to_judge_a_stall && stalls_too_long(rival))
      return {std::nullopt};
    const PrefillTimes times = timer.time(candidates[rival].chunk);
    wholes[rival].push_back(times.whole);
    stalls[rival].push_back(times.stall);
    return {times.whole};
  };
  progress.begin_rounds(candidates.size());
  Contest contest = run_rounds({.rivals = candidates.size(),
                                .rounds = options.measure.repeats,
                                .is_out_of_time = deadline,
                                .seed = std::random_device()()},
                               time)[0];

  const auto prompt = static_cast<double>(node.groups({}).front().point.prompt);
  for (size_t rival = 0; rival < candidates.size(); ++rival) {
    candidates[rival].speed = {prompt / median(wholes[rival]), median(stalls[rival]),
                               relative_spread(wholes[rival])};
    if (stalls_too_long(rival)) contest.withdraw(rival);
  }
  const std::optional<size_t> best = contest.best();
  if (!best) return;
  for (const auto& [rival, slowdown] : contest.ranking()) {
    Candidate& candidate = candidates[rival];
    candidate.slowdown = slowdown;
    candidate.is_best = rival == best;
    candidate.speed.value().tokens_per_s = prompt / median(wholes[*best]) / slowdown.estimate;
  }
}

}  // namespace attnlab
