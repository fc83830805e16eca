#include "serving/replay/replay.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "core/support/host.h"
#include "core/support/integer.h"
#include "core/support/text.h"
#include "serving/replay/request_verifier.h"
#include "serving/traces/trace_tokens.h"

namespace attnlab {
namespace {

/// Runs a step on the cache, and tells the seconds that one layer's attention took.
using StepRunner = std::function<double(std::span<const Work>)>;

/// A cache for each pool. Only the first may hold data: the others keep count of their pages.
class Pools {
 public:
  Pools(const ReplaySetting& setting, const MemoryPlan& plan, Cache& first) : all_{&first} {
    for (size_t index = 1; index < plan.capacities.size(); ++index) {
      const Point point = keeping_like(setting, setting.footprint.pools[index]).point;
      all_.push_back(
          &others_.emplace_back(point.layer.spec, point.run.cache, plan.capacities[index]));
    }
  }

  const std::vector<Cache*>& all() const { return all_; }
  void run_others(std::span<const Work> step) {
    for (DryCache& cache : others_) cache.run(step);
  }

 private:
  std::deque<DryCache> others_;
  std::vector<Cache*> all_;
};

class Server {
 public:
  Server(const ReplaySetting& setting, const Trace& trace, const MemoryPlan& plan, Cache& cache,
         bool timed)
      : setting_(setting),
        serving_(setting.serving),
        trace_(trace),
        pools_(setting, plan, cache),
        caches_(pools_.all(), {plan.max_caches, tokens_per_prefix_id}),
        scheduler_(serving_.scheduler, caches_),
        last_token_(trace.size()) {
    result_.clock = timed                      ? Clock::measured
                    : serving_.cost.is_given() ? Clock::given
                                               : Clock::assumed;
  }

  ReplayResult serve(const StepRunner& run, const ReplayObserver& observe) {
    while (arrived_ < trace_.size() || !scheduler_.is_done()) {
      while (arrived_ < trace_.size() && next_arrival() <= now_) {
        scheduler_.submit(trace_[arrived_++]);
      }
      if (const Step& step = scheduler_.next(now_); step.work.empty()) {
        now_ = std::min(next_arrival(), scheduler_.deadline().value_or(INFINITY));
      } else {
        record(step, run(step.work));
        pools_.run_others(step.work);
        most_resident_ = std::max(most_resident_, caches_.resident());
        scheduler_.complete();
      }
      std::ranges::move(scheduler_.take_results(), std::back_inserter(result_.requests));
      if (observe) observe(std::ssize(result_.requests));
    }
    result_.evictions = caches_.evictions();
    record_memory();
    const auto refused = std::ranges::find_if(
        result_.requests, [](const Result& request) { return request.refusal.has_value(); });
    if (refused != result_.requests.end()) {
      result_.reason = fmt::format("request {} was refused: {}", refused->id, *refused->refusal);
    }
    return std::move(result_);
  }

 private:
  double next_arrival() const {
    return arrived_ < trace_.size() ? trace_[arrived_].arrival : INFINITY;
  }

  void record_memory() {
    const Footprint& footprint = setting_.footprint;
    for (size_t index = 0; index < footprint.pools.size(); ++index) {
      const auto& pages = pools_.all()[index]->pages();
      const int64_t page =
          checked_product({setting_.point.run.cache.page_size, footprint.pools[index].token_bytes});
      result_.cache_bytes =
          checked_sum({result_.cache_bytes, checked_product({pages.total_pages(), page})});
      result_.peak_cache_bytes += pages.peak().pages * page;
    }
    result_.peak = pools_.all().front()->pages().peak();
    result_.peak_state_bytes = checked_product({most_resident_, footprint.state_bytes});
  }

  void record(const Step& step, double attention_seconds) {
    int64_t tokens = 0;
    for (const Work& work : step.work) tokens += work.q_len;
    const ModelCost& cost = result_.clock == Clock::assumed ? assumed_cost : serving_.cost;
    now_ += attention_seconds * static_cast<double>(serving_.num_layers) + cost.seconds(tokens);
    result_.seconds = now_;
    ++result_.steps;
    result_.largest_batch = std::max<int64_t>(result_.largest_batch, std::ssize(step.work));
    if (result_.clock == Clock::assumed) return;
    for (const RequestId request : step.yielding) {
      const std::optional<double> last = std::exchange(last_token_[request], now_);
      (last ? result_.between_tokens : result_.to_first_token)
          .push_back(now_ - last.value_or(trace_[request].arrival));
    }
  }

  const ReplaySetting& setting_;
  const ServingOptions& serving_;
  const Trace& trace_;
  Pools pools_;
  CacheSet caches_;
  Scheduler scheduler_;
  size_t arrived_ = 0;
  int64_t most_resident_ = 0;
  double now_ = 0;
  std::vector<std::optional<double>> last_token_;  ///< its time, by request
  ReplayResult result_;
};

ReplayResult replay_dry(const ReplaySetting& setting, const Trace& trace,
                        const ReplayObserver& observe) {
  const MemoryPlan plan = plan_memory(setting, trace, INT64_MAX);
  DryCache cache(setting.point.layer.spec, setting.point.run.cache, plan.capacities.front());
  const auto run = [&](std::span<const Work> step) {
    cache.run(step);
    return 0.0;
  };
  return Server(setting, trace, plan, cache, false).serve(run, observe);
}

MemoryPlan plan_on(const Device& device, const ReplaySetting& setting, const Trace& trace) {
  const Point& point = setting.point;
  const int64_t free = device.info().kind == DeviceKind::gpu
                           ? device.free_bytes()
                           : std::min(device.free_bytes(), available_memory_bytes());
  // Padding and other layers' slices take memory too.
  const int64_t page = page_bytes(point);
  const int64_t padded = std::max(page, lay_out(point.layer, point.run.cache, 1).bytes);
  MemoryPlan plan = plan_memory(setting, trace, free / 2 / padded * page);
  const int64_t pages =
      pages_to_allocate(point.layer.spec, point.run.cache, plan.capacities.front());
  if (const int64_t bytes = lay_out(point.layer, point.run.cache, pages).bytes; bytes > free) {
    throw Unsupported("the cache needs {}, but only {} are free", format_bytes(bytes),
                      format_bytes(free));
  }
  return plan;
}

/// `served` is what the scheduler knows of `trace`, whose content decides the data.
ReplayResult replay_with(const Kernel& kernel, const ReplaySetting& setting, const Trace& trace,
                         const Trace& served, const MeasureOptions& options,
                         const ReplayObserver& observe) {
  Point point = setting.point;
  point.run.cache.filler = poison_for(kernel.info().origin);
  const bool timed = kernel.device().info().kind != DeviceKind::emulator;
  const TraceTokens tokens(point.layer, trace, options.seed);
  const MemoryPlan plan = plan_on(kernel.device(), setting, served);
  Executor executor(kernel, point.layer, point.run, plan.capacities.front());
  RequestVerifier verifier(setting, trace, tokens, options, kernel);
  if (timed) {  // the first launch starts threads or loads code, which no request should pay for
    Executor(kernel, point.layer, point.run, {.length = 1})
        .run(std::vector<Work>{{0, 1, 0, 1}}, tokens);
  }
  const auto run = [&](std::span<const Work> step) {
    const TimedOutput ran =
        timed ? executor.run_timed(step, tokens) : TimedOutput{executor.run(step, tokens)};
    verifier.check(step, ran.output);
    return ran.seconds;
  };
  ReplayResult result = Server(setting, served, plan, executor, timed).serve(run, observe);
  result.verification = verifier.verification();
  if (!result.verification.fault.empty()) {
    result.status = Status::wrong;
    result.reason = result.verification.fault;
  }
  return result;
}

}  // namespace

ReplayResult replay(const Kernel* kernel, const ReplaySetting& setting, Trace trace,
                    const MeasureOptions& options, const ReplayObserver& observe) try {
  if (setting.point.lacks_window()) throw Unsupported("a rotating cache needs a window");
  if (setting.serving.rate) set_rate(trace, *setting.serving.rate);
  Trace served = trace;
  if (!setting.serving.prefix_reuse) {
    for (Request& request : served) request.prefix_ids.clear();
  }
  return kernel == nullptr ? replay_dry(setting, served, observe)
                           : replay_with(*kernel, setting, trace, served, options, observe);
} catch (const std::exception&) {
  const auto [blame, reason] = current_failure();
  if (blame == Blame::input) throw;
  return {status_for(blame), reason};
}

}  // namespace attnlab
