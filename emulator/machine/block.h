#pragma once

#include <algorithm>
#include <span>

#include "emulator/machine/barriers.h"
#include "emulator/machine/warpgroups.h"

namespace attnlab::emulator {

/// What a thread block does not share with the rest of its cluster.
struct Block {
  uint32_t rank = 0;  ///< in the cluster
  Dim3 position;      ///< in the grid
  std::span<Warp> warps;
  Barriers barriers;
  Warpgroups warpgroups;
  uint64_t instructions = 0;

  bool has_exited() const {
    return std::ranges::none_of(warps, [](const Warp& warp) { return warp.live() != 0; });
  }
};

}  // namespace attnlab::emulator
