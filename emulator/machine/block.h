#pragma once

#include <span>
#include <utility>
#include <vector>

#include "emulator/machine/barriers.h"
#include "emulator/machine/launch.h"
#include "emulator/machine/mbarriers.h"
#include "emulator/machine/race_checker.h"
#include "emulator/machine/shared_memory.h"
#include "emulator/machine/warp.h"
#include "emulator/machine/warpgroups.h"

namespace attnlab::emulator {

/// The state of a thread block and the scheduler of its warps, reused for each block of a grid.
class Block {
 public:
  explicit Block(Launch& launch);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  void run(uint64_t index);

  Launch& launch() const { return launch_; }
  Dim3 position() const { return position_; }
  std::span<Warp> warps() { return warps_; }
  SharedMemory& shared() { return shared_; }
  RaceChecker& races() { return races_; }
  Barriers& barriers() { return barriers_; }
  Mbarriers& mbarriers() { return mbarriers_; }
  Warpgroups& warpgroups() { return warpgroups_; }

  /// Something has changed that suspended lanes may be waiting for.
  void wake_warps();
  /// Some warp must wait for this bulk copy before the block ends and its shared memory goes.
  void require_before_end(RaceChecker::Completion completion, ThreadAt issuer) {
    copies_.emplace_back(completion, issuer);
  }

  uint64_t instructions() const { return instructions_; }
  /// Throws a Fault once the block passes the instruction limit.
  void count_instructions(const Warp& warp, int lane, uint64_t count);

  [[noreturn]] void fail(FaultKind kind, ThreadAt culprit, std::string_view detail) const;

 private:
  /// Call when no warp can run: wakes suspended lanes with an Alarm, and returns whether any woke.
  bool sound_alarm();
  void fail_if_unfinished();

  Launch& launch_;
  Dim3 position_;
  SharedMemory shared_;
  RaceChecker races_;
  Barriers barriers_;
  Mbarriers mbarriers_;
  Warpgroups warpgroups_;
  std::vector<std::pair<RaceChecker::Completion, ThreadAt>> copies_;
  uint32_t timeouts_ = 0;
  std::vector<Warp> warps_;
  uint64_t instructions_ = 0;
};

}  // namespace attnlab::emulator
