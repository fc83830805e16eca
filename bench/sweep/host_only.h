// Takes a sweep along the path that it would take on a GPU, with a device that does nothing, so
// that the host's share of the time can be measured without one. Nothing is verified or timed.
#pragma once

#include "bench/sweep/sweep.h"

namespace attnlab {

struct HostOnlyCounts {
  int64_t points = 0;
  int64_t refused = 0;  ///< points that the kernel, the cache or the memory cannot take
  int64_t waits = 0;    ///< copies, fills, allocations, frees and other waits for the device
};

/// Plans are made on the emulator, or by a CPU kernel for points that name that device. Writes
/// nothing.
HostOnlyCounts run_host_only(std::vector<Point> points, const MeasureOptions& options);

}  // namespace attnlab
