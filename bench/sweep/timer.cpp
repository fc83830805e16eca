#include "bench/sweep/timer.h"

#include <benchmark/benchmark.h>

#include "bench/contest/estimate.h"

namespace attnlab {
namespace {

class TimeCollector final : public benchmark::BenchmarkReporter {
 public:
  StepTimes times;

  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      times.attend.push_back(run.real_accumulated_time);
      times.append.push_back(run.counters.at("append"));
    }
  }
};

}  // namespace

StepTimes time_step(Device& device, StagedStep& step, const TimingOptions& options) {
  const auto body = [&](benchmark::State& state) {
    for ([[maybe_unused]] const auto iteration : state) {
      options.before_repeat();
      step.poison_results();
      if (options.cold) device.evict_caches();
      const bool appends = step.problem().appended_tokens() > 0;
      state.counters["append"] = appends ? device.time([&] { step.append(); }) : 0;
      step.prepare();
      state.SetIterationTime(device.time([&] { step.attend(); }));
    }
  };
  // A fixed count of iterations keeps the library from calibrating by re-entering the body.
  benchmark::ClearRegisteredBenchmarks();
  benchmark::RegisterBenchmark("step", body)
      ->Iterations(1)
      ->Repetitions(options.repeats)
      ->UseManualTime()
      ->ReportAggregatesOnly(false);
  TimeCollector collector;
  benchmark::RunSpecifiedBenchmarks(&collector, "all");
  return collector.times;
}

double time_planning(const Kernel& kernel, const Problem& problem) {
  constexpr size_t most_plans = 5;
  constexpr double budget = 0.01;
  std::vector<double> seconds;
  double spent = 0;
  while (seconds.size() < most_plans && spent < budget)
    spent += seconds.emplace_back(timed_plan(kernel, problem).seconds);
  return median(seconds);
}

}  // namespace attnlab
