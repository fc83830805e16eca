#pragma once

#include <vector>

#include "emulator/machine/barriers.h"
#include "emulator/machine/launch.h"
#include "emulator/machine/race_checker.h"
#include "emulator/machine/shared_memory.h"
#include "emulator/machine/warp.h"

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
  const std::vector<Warp>& warps() const { return warps_; }
  SharedMemory& shared() { return shared_; }
  RaceChecker& races() { return races_; }
  Barriers& barriers() { return barriers_; }

  uint64_t instructions() const { return instructions_; }
  /// Ends an endless loop.
  void count_instructions(const Warp& warp, int lane, uint64_t count);

 private:
  Launch& launch_;
  Dim3 position_;
  SharedMemory shared_;
  RaceChecker races_;
  Barriers barriers_;
  std::vector<Warp> warps_;
  uint64_t instructions_ = 0;
};

}  // namespace attnlab::emulator
