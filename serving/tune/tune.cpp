#include "serving/tune/tune.h"

#include <algorithm>

#include "bench/sweep/progress.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

/// The largest of 1 ... `most` that fits, or 0. Whatever is smaller than one that fits, fits.
int64_t largest_that(int64_t most, const std::function<bool(int64_t)>& fits) {
  int64_t good = 0;
  for (int64_t bad = most + 1; bad - good > 1;) {
    const int64_t middle = good + (bad - good) / 2;
    (fits(middle) ? good : bad) = middle;
  }
  return good;
}

std::vector<int64_t> chunks_to_try(const TuneOptions& options, int64_t prompt, int64_t largest) {
  std::set<int64_t> chunks;
  for (const int64_t chunk : options.chunks) chunks.insert(std::min(chunk, prompt));
  if (chunks.empty()) {
    const int64_t smallest = options.max_stall ? 1 : 16;
    for (int64_t chunk = smallest; chunk < largest; chunk *= 2) chunks.insert(chunk);
    chunks.insert(std::max<int64_t>(largest, 1));
  }
  return {chunks.begin(), chunks.end()};
}

double flops_of(const Point& point, int64_t first, int64_t count) {
  const Sequence queries{.q_len = count, .q_offset = first, .kv_len = first + count};
  return attend_effort(point.layer, {&queries, 1}).flops;
}

struct StepRates {
  double seconds_per_flop = 0;
  double seconds_per_append = 0;  ///< of one token
  double step_seconds = 0;
};

/// Verifies and times some whole chunks from the middle of the prompt.
StepRates time_sample(const Kernel& kernel, Point point, const MeasureOptions& options) {
  constexpr int64_t least_tokens = 128;
  const int64_t chunk = point.run.chunk;
  const int64_t steps = std::min(ceil_div(least_tokens, chunk), point.prompt / chunk);
  point.context += (point.prompt - steps * chunk) / 2;
  point.prompt = steps * chunk;
  point.decode = 0;
  StepRates rates;
  for (const PhaseResult& result : measure(kernel, point, options)) {
    if (result.status == Status::wrong) throw KernelFailure("chunk {}: {}", chunk, result.reason);
    if (result.phase == Phase::append && result.seconds.empty()) continue;  // a kernel without one
    if (result.seconds.empty()) throw Unsupported("cannot time chunk {}: {}", chunk, result.reason);
    // Other work on the machine only ever adds time, and 5% is less than it moves a median.
    const double seconds = std::ranges::min(result.seconds);
    if (result.phase == Phase::append) {
      rates.seconds_per_append = seconds / static_cast<double>(point.prompt);
    } else {
      rates.seconds_per_flop = seconds / result.effort.flops;
      rates.step_seconds = seconds / static_cast<double>(steps);
    }
  }
  return rates;
}

/// In rising order, until a step of one layer takes so long that its set-up no longer counts.
void time_candidates(const Kernel& kernel, const Node& node, const TuneOptions& options,
                     std::span<Candidate> candidates) {
  constexpr double long_step_seconds = 0.5;
  Progress progress(candidates.size(), static_cast<double>(candidates.size()));
  for (Candidate& candidate : candidates) {
    if (candidate.largest_batch == 0) return;
    progress.begin(fmt::format("chunk={}", candidate.chunk));
    const std::vector<LayerGroup> groups = node.groups({candidate.chunk, 1});
    const int64_t chunk = candidate.chunk;
    const int64_t prompt = groups.front().point.prompt;
    const int64_t rest = prompt % chunk;
    const int64_t whole_chunks = prompt / chunk;
    double seconds = static_cast<double>(whole_chunks) * options.cost.seconds(chunk) +
                     (rest > 0 ? options.cost.seconds(rest) : 0);
    double stall = options.cost.seconds(chunk);
    double slowest_step = 0;
    for (const LayerGroup& group : groups) {
      const Point& point = group.point;
      const StepRates rates = time_sample(kernel, point, options.measure);
      const auto time_of = [&](int64_t first, int64_t count) {
        return static_cast<double>(group.layers) *
               (flops_of(point, point.context + first, count) * rates.seconds_per_flop +
                static_cast<double>(count) * rates.seconds_per_append);
      };
      seconds += time_of(0, prompt);
      stall += time_of(prompt - chunk, chunk);
      slowest_step = std::max(slowest_step, rates.step_seconds);
    }
    candidate.speed = {static_cast<double>(prompt) / seconds, stall};
    progress.finish(1);
    if (slowest_step > long_step_seconds && options.chunks.empty()) return;
  }
}

}  // namespace

const Candidate* choose_chunk(std::span<const Candidate> candidates,
                              const std::optional<Duration>& max_stall) {
  constexpr double near_best = 0.95;
  const auto speed = [&](const Candidate& candidate) {
    if (!candidate.speed || (max_stall && candidate.speed->stall_seconds > max_stall->seconds)) {
      return 0.0;
    }
    return candidate.speed->tokens_per_s;
  };
  const double best = speed(*std::ranges::max_element(candidates, {}, speed));
  if (best == 0) return nullptr;
  return &*std::ranges::find_if(
      candidates, [&](const Candidate& candidate) { return speed(candidate) >= near_best * best; });
}

Advice tune(const Kernel& kernel, const Node& node, const TuneOptions& options) {
  const int64_t prompt = node.groups({}).front().point.prompt;
  const int64_t least_batch = options.batch.value_or(1);
  const auto fits = [&](int64_t chunk, int64_t batch) {
    return node.fits({chunk, batch}, options.memory.count);
  };
  Advice advice;
  advice.largest_chunk =
      largest_that(prompt, [&](int64_t each) { return fits(each, least_batch); });
  const Candidate* choice = nullptr;
  for (const int64_t chunk : chunks_to_try(options, prompt, advice.largest_chunk)) {
    const int64_t batch =
        largest_that(max_tuned_batch, [&](int64_t each) { return fits(chunk, each); });
    advice.candidates.push_back({chunk, batch >= least_batch ? batch : 0});
  }
  if (options.memory_only) {
    for (const Candidate& each : advice.candidates) {
      choice = each.largest_batch > 0 ? &each : choice;
    }
  } else {
    time_candidates(kernel, node, options, advice.candidates);
    choice = choose_chunk(advice.candidates, options.max_stall);
  }
  if (choice != nullptr) {
    advice.recommended = {choice->chunk, options.batch.value_or(choice->largest_batch)};
  }
  return advice;
}

}  // namespace attnlab
