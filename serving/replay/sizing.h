// What a trace needs, from its numbers alone.
#pragma once

#include "bench/sweep/workload.h"
#include "serving/settings.h"
#include "serving/traces/trace.h"

namespace attnlab {

/// The keys and values in a page of one layer, without padding.
int64_t page_bytes(const Point& point);

/// A cache within the setting's memory, or else within `default_bytes` a layer. It is no larger
/// than the trace can fill.
Capacity capacity_for(const ReplaySetting& setting, const Trace& trace, int64_t default_bytes);

/// With nothing reused or recomputed.
Effort rough_effort(const ReplaySetting& setting, const Request& request);

/// How many of the first requests the device runs in about half a minute; at least one. It goes by
/// nominal speeds, so that every machine replays the same ones.
int64_t affordable_requests(const ReplaySetting& setting, const Trace& trace);

}  // namespace attnlab
