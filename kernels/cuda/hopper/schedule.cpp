#include "kernels/cuda/hopper/schedule.h"

#include <algorithm>
#include <queue>

namespace attnlab::cuda {

Schedule schedule_tasks(const std::vector<WorkItem>& items, int kv_heads, int blocks) {
  std::vector<std::vector<Task>> lists(std::min<size_t>(blocks, items.size() * kv_heads));

  // Each task goes to the block with the least work so far. The lengths are known here, so the
  // device needs no counter of tasks, which each launch would have to reset.
  using Load = std::pair<int64_t, size_t>;  // and its block
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (size_t block = 0; block < lists.size(); ++block) loads.emplace(0, block);
  for (const WorkItem& item : items) {
    for (int kv_head = 0; kv_head < kv_heads; ++kv_head) {
      const auto [load, block] = loads.top();
      loads.pop();
      lists[block].push_back({item, kv_head});
      loads.emplace(load + task_cost(item), block);
    }
  }

  Schedule schedule{.first_tasks = {0}};
  for (std::vector<Task>& list : lists) {
    // All blocks go through the sequences and heads in one order, and so share keys in the L2
    // cache.
    std::stable_sort(list.begin(), list.end(), [](const Task& a, const Task& b) {
      return std::pair(a.sequence, a.kv_head) < std::pair(b.sequence, b.kv_head);
    });
    schedule.tasks.insert(schedule.tasks.end(), list.begin(), list.end());
    schedule.first_tasks.push_back(static_cast<int>(schedule.tasks.size()));
  }
  return schedule;
}

}  // namespace attnlab::cuda
