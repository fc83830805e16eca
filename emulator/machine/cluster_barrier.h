#pragma once

#include "emulator/machine/ordering.h"
#include "emulator/machine/warp.h"

namespace attnlab::emulator {

/// `barrier.cluster`. A phase ends when every warp that has not exited has arrived.
class ClusterBarrier {
 public:
  void start(size_t warps) { turns_.assign(warps, {}), is_in_use_ = false; }
  bool is_in_use() const { return is_in_use_; }

  /// Call these once the warp's live lanes have met.
  void arrive(Warp& warp);
  void wait(Warp& warp);

 private:
  struct Turns {
    uint32_t arrivals = 0, waits = 0;
  };

  std::vector<Turns> turns_;
  /// No warp can be more than one phase ahead of another.
  std::array<VectorClock, 2> clocks_;
  bool is_in_use_ = false;
};

}  // namespace attnlab::emulator
