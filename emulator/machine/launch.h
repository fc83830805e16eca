// Running one kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "emulator/fault.h"
#include "emulator/machine/global_memory.h"
#include "emulator/machine/program.h"

namespace attnlab::emulator {

struct Counters {
  uint64_t instructions = 0, sectors_read = 0, sectors_written = 0;
  uint64_t bank_conflicts = 0, mma_instructions = 0, barriers = 0;
};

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

struct Launch {
  const Program& program;
  GlobalMemory& memory;
  Counters& counters;
  Settings settings;
  Dim3 grid, block;
  uint64_t dynamic_shared_bytes = 0;
  /// Laid out as `program.parameters` says.
  std::vector<std::byte> arguments;
  /// What ptxas gave each thread; 0 if unknown.
  uint32_t registers = 0;
};

/// Runs the blocks one after another, and throws the first Fault.
void run_grid(Launch& launch);

}  // namespace attnlab::emulator
