#include "emulator/machine/cluster_barrier.h"

#include <fmt/format.h>

#include "emulator/machine/cluster.h"

namespace attnlab::emulator {

void ClusterBarrier::arrive(Warp& warp) {
  Turns& turns = turns_[warp.id()];
  if (turns.arrivals != turns.waits) {
    warp.fail(FaultKind::divergent_barrier, first_lane(warp.active()),
              "a second arrival at the cluster's barrier, with no wait between");
  }
  is_in_use_ = true;
  warp.cluster().ordering().release(warp.id(), clocks_[turns.arrivals++ % 2]);
  warp.cluster().wake_warps();
}

void ClusterBarrier::wait(Warp& warp) {
  Turns& turns = turns_[warp.id()];
  const auto missing = std::ranges::count_if(warp.cluster().warps(), [&](const Warp& other) {
    return other.live() != 0 && turns_[other.id()].arrivals <= turns.waits;
  });
  if (missing == 0) return warp.cluster().ordering().acquire(warp.id(), clocks_[turns.waits++ % 2]);
  if (warp.take_alarm() != Alarm::deadlock) return warp.suspend();
  warp.fail(FaultKind::deadlock, first_lane(warp.active()),
            fmt::format("the cluster's barrier lacks {} of {} warps", missing, turns_.size()));
}

}  // namespace attnlab::emulator
