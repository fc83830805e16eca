#include "serving/tune/prefill_speed.h"

#include <algorithm>
#include <numeric>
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

/// The steps of a prompt in one kind of layer. Their work may fall as well as rise, as it does past
/// the edge of a local block.
struct StepProfile {
  double flops = 0;       ///< of all
  double most_flops = 0;  ///< of one
  int64_t typical = 0;    ///< where the whole step with the work closest to the mean begins

  explicit StepProfile(const Point& point) {
    const int64_t chunk = point.run.chunk;
    std::vector<double> steps;
    for (int64_t first = 0; first < point.prompt; first += chunk)
      steps.push_back(
          flops_of(point, point.context + first, std::min(chunk, point.prompt - first)));
    flops = std::reduce(steps.begin(), steps.end());
    most_flops = std::ranges::max(steps);
    steps.resize(point.prompt / chunk);
    const double mean = flops * static_cast<double>(chunk) / static_cast<double>(point.prompt);
    const auto distance = [&](double step) { return std::abs(step - mean); };
    typical = chunk * (std::ranges::min_element(steps, {}, distance) - steps.begin());
  }
};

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
    const int64_t prompt = node_.point().prompt;
    const int64_t rest = prompt % chunk;
    const int64_t whole_chunks = prompt / chunk;
    const ModelCost& cost = options_.cost;
    PrefillTimes times{.whole = static_cast<double>(whole_chunks) * cost.seconds(chunk) +
                                (rest > 0 ? cost.seconds(rest) : 0),
                       .stall = cost.seconds(chunk)};
    std::vector<StepProfile>& profiles = profiles_[chunk];
    for (size_t index = 0; index < groups.size(); ++index) {
      const LayerGroup& group = groups[index];
      const StepProfile& profile =
          index < profiles.size() ? profiles[index] : profiles.emplace_back(group.point);
      const StepRates rates = time_sample(group.point, profile.typical);
      const auto time_of = [&](double flops, int64_t tokens) {
        return static_cast<double>(group.layers) *
               (flops * rates.seconds_per_flop +
                static_cast<double>(tokens) * rates.seconds_per_append);
      };
      times.whole += time_of(profile.flops, prompt);
      times.stall += time_of(profile.most_flops, chunk);
      times.slowest_step = std::max(times.slowest_step, rates.step_seconds);
    }
    return times;
  }

 private:
  /// Verifies and times some whole chunks around a position in the prompt.
  StepRates time_sample(Point point, int64_t position) {
    constexpr int64_t least_tokens = 128;
    const int64_t chunk = point.run.chunk;
    const int64_t steps = std::min(ceil_div(least_tokens, chunk), point.prompt / chunk);
    point.context +=
        std::clamp<int64_t>(position - steps / 2 * chunk, 0, point.prompt - steps * chunk);
    point.prompt = steps * chunk;
    point.decode = 0;
    MeasureOptions once = options_.measure;
    once.repeats = 1;
    StepRates rates;
    for (const PhaseResult& result : measure(kernel_, point, once, memo_)) {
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
  Memo memo_;
  std::map<int64_t, std::vector<StepProfile>> profiles_;  ///< by chunk, then by group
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
  if (node.groups({}).empty())
    throw Unsupported("{} have no attention to time: add --memory-only", node.describe_layers());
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

  const auto prompt = static_cast<double>(node.point().prompt);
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
