// Cuts a step into work items. Pure host arithmetic: it touches no device.
#pragma once

#include <array>
#include <vector>

#include "kernels/cuda/tiled/tuning.h"
#include "kernels/cuda/tiled/work.h"

namespace attnlab::cuda {

struct CodePathShape {
  int rows, keys;       // of a tile
  int resident_blocks;  // how many the whole device runs at once
};

struct WorkList {
  std::vector<VisibleKeys<int>> visible;                // [tokens]
  std::array<std::vector<WorkItem>, path_count> items;  // longest first
  std::vector<SplitRows> splits;
  int64_t part_rows = 0;  // in the workspace, for each KV head
};

/// Lengths must be below tiled_length_limit.
WorkList plan_work(const attnlab_problem& problem,
                   const std::array<CodePathShape, path_count>& shapes, const Tuning& tuning);

}  // namespace attnlab::cuda
