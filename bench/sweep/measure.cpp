#include "bench/sweep/measure.h"

#include <algorithm>

#include "bench/results/standing.h"
#include "bench/sweep/timer.h"
#include "core/attention/seeded_tokens.h"
#include "core/support/host.h"
#include "core/support/integer.h"
#include "core/support/text.h"

namespace attnlab {
namespace {

void require_memory(const Device& device, const Point& point) {
  const auto require = [](int64_t needed, int64_t available, const char* memory) {
    if (needed <= available) return;
    throw Unsupported("needs {} bytes ({}) of {}, but only {} are free", needed,
                      format_bytes(needed), memory, format_bytes(available));
  };
  const MemoryNeed need = memory_need(point);
  const bool shares_memory = device.info().kind != DeviceKind::gpu;
  require(checked_sum({need.host, shares_memory ? need.device : 0}), available_memory_bytes(),
          "memory");
  require(need.device, device.free_bytes(), "device memory");
}

void add_times(std::vector<double>& totals, const std::vector<double>& seconds) {
  totals.resize(seconds.size());
  std::ranges::transform(totals, seconds, totals.begin(), std::plus{});
}

void add_counters(PhaseResult& result, const std::optional<Counters>& counters) {
  if (counters)
    accumulate(result.counters ? *result.counters : result.counters.emplace(), *counters);
}

void add_late_fault(Verification& verification, const Verification& after_timing) {
  verification.add(after_timing.error_ratio, [&] {
    return "right at first, but not when called again on the same inputs: " + after_timing.fault;
  });
}

class PointRun {
 public:
  PointRun(const Kernel& kernel, const Point& point, const MeasureOptions& options, Memo& memo)
      : kernel_(kernel),
        device_(kernel.device()),
        point_(point),
        options_(options),
        memo_(memo),
        name_(fmt::format("{} {} {} {} {}", row_key(to_settings(point)), options.seed,
                          options.verify == Verify::full, options.strict, options.verified_before)),
        tokens_(point.layer, options.seed, {point.context, point.context + point.prompt}),
        executor_(kernel, point.layer, point.run, point.capacity()),
        append_sample_(point, Phase::append, options.verify, options.seed) {}

  std::vector<PhaseResult> run() {
    std::vector<PhaseResult> results;
    PhaseResult prefill = run_prefill();
    if (point_.prompt > 0) results.push_back(std::move(prefill));
    if (point_.decode > 0) results.push_back(run_decode());
    if (!kernel_.info().has_append) {
      append_ = {Phase::append, Status::skipped, kernel_.info().name + " has no append"};
    }
    results.push_back(std::move(append_));
    return results;
  }

 private:
  /// Fills in the context first.
  PhaseResult run_prefill() {
    PhaseResult result{Phase::prefill};
    const Sample sample(point_, Phase::prefill, options_.verify, options_.seed);
    const auto saved = memo_.contexts.find(name_);
    const bool is_restored = saved != memo_.contexts.end();
    if (is_restored) executor_.restore(saved->second);
    const auto run_chunk = [&](std::span<const Work> step) {
      if (step[0].q_len > 0) {
        run_step(step, sample,
                 point_.mixed > 0 ? each_requests_keys : point_.context + point_.prompt, result);
      } else if (is_restored) {
        executor_.skip(step);
      } else {
        executor_.run(step, tokens_);
        if (step[0].append > 0 && executor_.pages().length(0) == point_.context) save_context();
      }
    };
    for_each_step(point_.layer.spec, prefill_jobs(point_), point_.run.chunk, run_chunk,
                  point_.layer.drawn.span.value_or(0));
    return result;
  }

  /// For a rival's later rounds, which would otherwise spend most of their time on uploads. A
  /// user's append may do more than write to the cache, so it is never left out.
  void save_context() {
    const bool has_rounds = options_.repeats == 1;
    if (has_rounds && device_.info().kind == DeviceKind::gpu &&
        kernel_.info().origin == Origin::attnlab &&
        memory_need(point_).device < device_.free_bytes() / 4)
      memo_.contexts[name_] = executor_.storage().save();
  }

  PhaseResult run_decode() {
    PhaseResult result{Phase::decode};
    const Sample sample(point_, Phase::decode, options_.verify, options_.seed);
    std::vector<Work> step(point_.batch);
    for (int64_t position = point_.context + point_.prompt; position < point_.length();
         ++position) {
      for (RequestId request = 0; request < point_.batch; ++request)
        step[request] = {request, 1, position, 1};
      run_step(step, sample, position + 1, result);
    }
    return result;
  }

  void run_step(std::span<const Work> work, const Sample& sample, int64_t kv_len,
                PhaseResult& result) {
    const bool is_timed = device_.info().kind != DeviceKind::emulator && options_.repeats != 0;
    const bool times_first_call = is_timed && !needs_warm_up(result.phase);
    const auto launch = [&](StagedStep& staged) {
      if (times_first_call) return time(staged, work, result);
      device_.take_counters();
      staged.append();
      add_counters(append_, device_.take_counters());
      staged.prepare();
      device_.take_counters();
      staged.attend();
    };
    Problem problem;
    double plan_seconds = 0;
    const auto observe = [&](StagedStep& staged, const Output& output) {
      problem = staged.problem();
      plan_seconds = staged.plan_seconds();
      add_counters(result, device_.take_counters());
      const StepUnderTest step{executor_, staged.problem(), work, tokens_};
      const StepVerdict first = judge(step, output, sample, kv_len, options_.verified_before);
      result.verification += first.attend;
      append_.verification += first.append;
      describe(staged, result);
      if (!is_timed || times_first_call) return;

      time(staged, work, result);
      const StepVerdict last = judge(step, staged.output(), sample, kv_len, false);
      add_late_fault(result.verification, last.attend);
      add_late_fault(append_.verification, last.append);
    };
    executor_.run_with(work, tokens_, launch, observe);
    if (!is_timed) return;
    // A step that is timed only once is a rival's, and its rounds give the repeats.
    if (repeats_ > 1) plan_seconds = time_planning(kernel_, problem);
    result.plan_seconds = result.plan_seconds.value_or(0) + plan_seconds;
  }

  /// attnlab's own kernels keep nothing between calls, so a long phase takes as long without one.
  bool needs_warm_up(Phase phase) const {
    constexpr double flops_of_a_long_phase = 2e9;
    return kernel_.info().origin == Origin::user || device_.info().kind != DeviceKind::cpu ||
           options_.repeats != 1 || options_.verified_before ||
           rough_effort(point_, phase).flops < flops_of_a_long_phase;
  }

  StepVerdict judge(const StepUnderTest& step, const Output& output, const Sample& sample,
                    int64_t kv_len, bool is_trusted) {
    const std::string name = fmt::format("{} {}", name_, step.work[0].q_offset);
    return memo_.verdicts.find_or_judge(name, output, [&] {
      StepVerdict verdict;
      if (is_trusted) return verdict;
      verify_attend(step, output, sample,
                    {kv_len, options_.allowance_for(kernel_), has_lse(output, kernel_.info()),
                     &memo_.answers},
                    verdict.attend);
      verify_append(step, append_sample_, verdict.append);
      return verdict;
    });
  }

  void describe(const StagedStep& staged, PhaseResult& result) {
    const Problem& problem = staged.problem();
    const std::string variant = staged.plan().variant();
    if (std::ranges::count(result.variants, variant) == 0) result.variants.push_back(variant);
    result.workspace_bytes = std::max(result.workspace_bytes, staged.plan().workspace_bytes());
    result.effort += attend_effort(staged);
    append_.effort.kv_bytes +=
        static_cast<double>(problem.appended_tokens()) * kv_bytes_per_token(point_.layer);
  }

  void time(StagedStep& staged, std::span<const Work> work, PhaseResult& result) {
    if (repeats_ == 0)
      repeats_ = options_.repeats ? *options_.repeats : choose_repeats(staged, result);
    const StepTimes times = time_step(
        device_, staged,
        {repeats_, result.phase == Phase::decode, [&] { executor_.wipe_last_appended(work); }});
    add_times(result.seconds, times.attend);
    add_times(append_.seconds, times.append);
  }

  /// Scales the time of the point's first step to all of them.
  int choose_repeats(StagedStep& first_step, const PhaseResult& so_far) {
    constexpr double budget = 0.5;
    constexpr double eviction = 0.005;
    const double flops =
        rough_effort(point_, Phase::prefill).flops + rough_effort(point_, Phase::decode).flops;
    const double seconds =
        device_.time([&] { first_step.attend(); }) * flops / so_far.effort.flops +
        eviction * static_cast<double>(point_.decode);
    return static_cast<int>(std::clamp(budget / seconds, 3.0, 25.0)) | 1;
  }

  const Kernel& kernel_;
  Device& device_;
  const Point& point_;
  const MeasureOptions& options_;
  Memo& memo_;
  std::string name_;
  SeededTokens tokens_;
  Executor executor_;
  Sample append_sample_;
  PhaseResult append_{Phase::append};
  int repeats_ = 0;
};

}  // namespace

std::vector<PhaseResult> measure(const Kernel& kernel, Point point, const MeasureOptions& options,
                                 Memo& memo) try {
  if (point.lacks_window()) throw Unsupported("a rotating cache needs a window");
  point.run.cache.filler = poison_for(kernel.info().origin);
  memo.begin(fmt::format("{} {}", workload_key(Row(to_settings(point))), options.seed));
  if (!memo.contexts.empty() && memory_need(point).device > kernel.device().free_bytes() / 2)
    memo.contexts.clear();
  require_memory(kernel.device(), point);
  std::vector<PhaseResult> results = PointRun(kernel, point, options, memo).run();
  for (PhaseResult& result : results) {
    if (result.verification.fault.empty()) continue;
    result.status = Status::wrong;
    result.reason = result.verification.fault;
    result.seconds.clear();
  }
  return results;
} catch (const std::exception&) {
  const auto [blame, reason] = current_failure();
  if (blame == Blame::input) throw;
  return unmeasured(point, status_for(blame), reason);
}

std::vector<PhaseResult> measure(const Kernel& kernel, const Point& point,
                                 const MeasureOptions& options) {
  Memo memo;
  return measure(kernel, point, options, memo);
}

std::vector<PhaseResult> unmeasured(const Point& point, Status status, const std::string& reason) {
  std::vector<PhaseResult> results;
  for (const Phase phase : phases_of(point)) results.push_back({phase, status, reason});
  return results;
}

}  // namespace attnlab
