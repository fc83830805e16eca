// Serves one trace under one setting, on a virtual clock that each step moves on by its own time.
#pragma once

#include "bench/sweep/measure.h"
#include "bench/sweep/workload.h"
#include "serving/settings.h"
#include "serving/traces/trace.h"

namespace attnlab {

/// Where the steps' times come from.
enum class Clock {
  measured,  ///< attention, and the model's cost if it is given
  given,     ///< the model's cost alone, since no kernel is timed
  assumed,   ///< assumed_cost. It decides who runs together, but its times are not reported.
};

/// Roughly an 8B model on a data-centre GPU.
inline constexpr ModelCost assumed_cost{Duration{10e-3}, Duration{50e-6}};

struct ReplayResult {
  Status status = Status::ok;
  std::string reason;  ///< for the status, or else for the first refusal
  Clock clock = Clock::assumed;
  Verification verification;

  std::vector<Result> requests;  ///< empty unless the trace was served to its end
  int64_t steps = 0;
  int64_t largest_batch = 0;
  int64_t evictions = 0;
  int64_t cache_bytes = 0;  ///< of all the pools
  int64_t peak_cache_bytes = 0;
  int64_t peak_state_bytes = 0;
  PageUsage peak;  ///< of the layer that runs

  double seconds = 0;  ///< from the first arrival to the last token
  std::vector<double> to_first_token;
  std::vector<double> between_tokens;
};

/// Is told, after every step, how many requests have ended.
using ReplayObserver = std::function<void(int64_t ended)>;

/// A dry run if there is no kernel. What the kernel or the memory cannot take is skipped, and a
/// kernel that faults is wrong.
ReplayResult replay(const Kernel* kernel, const ReplaySetting& setting, Trace trace,
                    const MeasureOptions& options, const ReplayObserver& observe = {});

// What a trace needs, from its numbers alone.

/// The keys and values in a page of one layer, without padding.
int64_t page_bytes(const Point& point);

/// The setting with a layer that keeps tokens as one of its pools does.
ReplaySetting keeping_like(ReplaySetting setting, const Pool& pool);

struct MemoryPlan {
  std::vector<Capacity> capacities;   ///< of each pool
  std::optional<int64_t> max_caches;  ///< lower than the setting's if their states would not fit
};

/// Caches within the setting's memory, or else within `default_bytes` for the layer that runs. They
/// are no larger than the trace can fill.
MemoryPlan plan_memory(const ReplaySetting& setting, const Trace& trace, int64_t default_bytes);

/// With nothing reused or recomputed.
Effort rough_effort(const ReplaySetting& setting, const Request& request);

/// How many of the first requests the device runs in about half a minute; at least one. It goes by
/// nominal speeds, so that every machine replays the same ones.
int64_t affordable_requests(const ReplaySetting& setting, const Trace& trace);

}  // namespace attnlab
