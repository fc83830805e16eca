// Running one kernel.
#pragma once

#include <attnlab/emulator.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "emulator/fault.h"
#include "emulator/machine/global_memory.h"
#include "emulator/machine/program.h"

namespace attnlab::emulator {

struct Settings {
  /// Chooses the order of a block's warps.
  uint64_t seed = 0;
  /// Warp instructions per block.
  uint64_t instruction_limit = 200'000'000;
  /// Threads may exit while others go on to `__syncthreads()`.
  bool allow_early_exit = false;
  /// Lanes of one warp may share memory without `__syncwarp()`.
  bool allow_lockstep = false;
};

struct LaunchShape {
  Dim3 grid, block;
  uint64_t dynamic_shared_bytes = 0;
};

struct Launch : LaunchShape {
  const Program& program;
  Settings settings;
  GlobalMemory& memory;
  attnlab_emulator_counters& counters;
  /// What ptxas gave each thread; 0 if unknown.
  uint32_t registers;
  /// Laid out as `program.parameters` says.
  std::vector<std::byte> arguments;
};

/// Runs the blocks one after another, and throws the first Fault.
void run_grid(Launch& launch);

}  // namespace attnlab::emulator
