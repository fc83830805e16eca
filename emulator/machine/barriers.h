#pragma once

#include <array>
#include <functional>
#include <vector>

#include "emulator/machine/ordering.h"
#include "emulator/machine/warp.h"

namespace attnlab::emulator {

/// A block's named barriers. A warp arrives once, when all its live lanes have met.
class Barriers {
 public:
  static constexpr uint32_t count = 16;

  struct Tally {
    uint32_t threads = 0, votes = 0;
  };
  struct Arrival {
    uint32_t barrier = 0;
    /// 0 stands for the whole block.
    uint32_t expected_threads = 0;
    bool waits = true;
    /// Whether all warps that wait must do so at the same instruction.
    bool aligned = false;
    LaneMask votes = 0;
    /// Called, if set, when the barrier releases the warp.
    std::function<void(Warp&, Tally)> on_release;
  };

  void start_block() { barriers_ = {}; }
  void arrive(Warp& warp, Arrival arrival);
  /// Call when a warp has exited: completes any barrier that was waiting only for it.
  void leave(Warp& warp);
  /// Reports the deadlock, if any warp waits at a barrier.
  void fail_if_waiting() const;

 private:
  struct Waiter {
    Warp* warp;
    Arrival arrival;
  };
  struct Barrier {
    std::vector<Waiter> waiters;
    uint32_t arrived = 0;  ///< a bit for each warp
    uint32_t arrivals = 0;
    uint32_t expected_threads = 0;
    Tally tally;
    VectorClock clock;
  };

  static void check_agreement(const Barrier& barrier, const Warp& warp, const Arrival& arrival);
  static void release_if_complete(Barrier& barrier, const Block& block);
  static void account_for_exited(Barrier& barrier, const Block& block);

  std::array<Barrier, count> barriers_;
};

}  // namespace attnlab::emulator
