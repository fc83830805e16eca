// Deals a step's tasks to the blocks that stay on the multiprocessors. Pure host arithmetic.
#pragma once

#include <vector>

#include "kernels/cuda/tiled/work.h"

namespace attnlab::cuda {

/// Block b runs tasks first_tasks[b] ... first_tasks[b + 1] - 1.
struct Schedule {
  std::vector<Task> tasks;
  std::vector<int> first_tasks;
};

/// Counted in key tiles, plus one for starting and finishing the task, which overlaps with nothing.
inline int64_t task_cost(const WorkItem& item) { return item.tiles.size() + 1; }

/// `items` must come longest first. Every block gets a task, so there may be fewer than `blocks`.
Schedule schedule_tasks(const std::vector<WorkItem>& items, int kv_heads, int blocks);

}  // namespace attnlab::cuda
