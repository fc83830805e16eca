// Chooses the launches of a plan, and their room. Pure host arithmetic: it touches no device.
#pragma once

#include <array>
#include <vector>

#include "kernels/cuda/capacity.h"
#include "kernels/cuda/tiled/schedule.h"
#include "kernels/cuda/tiled/tuning.h"

namespace attnlab::cuda {

struct BlockShape {
  int rows, keys;  // of a tile
  int warp_keys;   // of those, what one warp takes
  int resident;    // blocks on each multiprocessor
  int warps;       // of a block
  bool loads_boxes = false;
};

/// Absent where a path has no kernel for the problem.
using BlockShapes = std::array<std::optional<BlockShape>, path_count>;

struct DeviceFacts {
  int processors;
  int key_bytes;  // of one head's key and value in the cache
};

struct PlannedLaunch {
  CodePath path;
  Schedule schedule;
  // Both suffice for any lengths within the problem's capacity.
  int blocks;
  int64_t part_rows;
  /// At the problem's own lengths.
  int64_t tasks;
  bool splits;
};

/// Launches the shapes that suit the problem's own lengths. Between them they take any others.
/// Lengths must be below tiled_length_limit, and a forced path must have a shape.
std::vector<PlannedLaunch> plan_launches(const attnlab_problem& problem, const BlockShapes& shapes,
                                         const Tuning& tuning, const DeviceFacts& device);

}  // namespace attnlab::cuda
