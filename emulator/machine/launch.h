// Running one kernel.
#pragma once

#include <attnlab/emulator.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "emulator/fault.h"
#include "emulator/machine/global_memory.h"
#include "emulator/machine/program.h"
#include "emulator/machine/reach.h"

namespace attnlab::emulator {

/// A line of source, in any file whose path ends like this.
struct SourceLine {
  std::string file;
  uint32_t line = 0;
};

/// Faults to tolerate.
struct Waivers {
  /// Threads may exit while others go on to `__syncthreads()`.
  bool early_exit = false;
  /// Lanes of one warp may share memory without `__syncwarp()`.
  bool lockstep = false;
  bool global_races = false;
  /// Any fault that a kernel can go on after, if one of its accesses is at such a line.
  std::vector<SourceLine> lines;
};

struct Settings {
  /// Chooses the order of a cluster's warps.
  uint64_t seed = 0;
  /// Warp instructions per block.
  uint64_t instruction_limit = 200'000'000;
  /// Of the host; 0 for as many as it has processors. No result depends on it.
  uint32_t threads = 0;
  Waivers waivers;
  /// The code is Triton's, where several threads hold copies of a small tensor. They may store
  /// theirs to one place in shared memory, though these differ by rounding. And a load of a copy
  /// may race with the store that updates it, if no result depends on which comes first.
  bool repeats_work = false;
  /// Called now and then, on the launching thread. What it throws ends the launch.
  std::function<void()> poll;
};

struct LaunchShape {
  Dim3 grid, block;
  uint64_t dynamic_shared_bytes = 0;
  /// In blocks. It divides the grid.
  Dim3 cluster;

  Dim3 clusters() const { return {grid.x / cluster.x, grid.y / cluster.y, grid.z / cluster.z}; }
  int warps_per_block() const { return int(align_up(block.volume(), warp_size) / warp_size); }
  /// The place in the grid of a cluster's block.
  Dim3 block_at(uint64_t cluster_index, uint32_t rank) const {
    const Dim3 outer = clusters().point(cluster_index), inner = cluster.point(rank);
    return {outer.x * cluster.x + inner.x, outer.y * cluster.y + inner.y,
            outer.z * cluster.z + inner.z};
  }
};

struct Launch : LaunchShape {
  const Program& program;
  const Settings& settings;
  GlobalMemory& memory;
  /// What ptxas gave each thread; 0 if unknown.
  uint32_t registers;
  int processors;
  /// Laid out as `program.parameters` says.
  std::vector<std::byte> arguments;
};

/// Sums the counts, and keeps the largest resources.
void add_counters(attnlab_emulator_counters& total, const attnlab_emulator_counters& more);

/// Has the effect of running the clusters one after another, and adds what they did to `counters`
/// and `reach`. Throws a Fault with all that it found.
void run_grid(Launch& launch, attnlab_emulator_counters& counters, Reach& reach);

}  // namespace attnlab::emulator
