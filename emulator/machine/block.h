#pragma once

#include <algorithm>
#include <span>

#include "emulator/machine/barriers.h"
#include "emulator/machine/warpgroups.h"
#include "emulator/machine/watchdog.h"

namespace attnlab::emulator {

/// What a thread block does not share with the rest of its cluster.
struct Block {
  uint32_t rank = 0;  ///< in the cluster
  Dim3 position;      ///< in the grid
  std::span<Warp> warps;
  Barriers barriers;
  Warpgroups warpgroups;
  Watchdog watchdog;

  bool has_exited() const {
    return std::ranges::none_of(warps, [](const Warp& warp) { return warp.live() != 0; });
  }
};

}  // namespace attnlab::emulator
