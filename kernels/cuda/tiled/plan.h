// The host side that `cuda` and `cuda-hopper` share: a launch for each shape, and their arguments.
#pragma once

#include "kernels/cuda/runtime.h"
#include "kernels/cuda/tiled/runners.h"

namespace attnlab::cuda {

class TiledPlan {
 public:
  TiledPlan(const attnlab_problem& problem, const Tuning& tuning, PathRunners runners);

  size_t workspace_bytes() const { return workspace_bytes_; }
  /// For the problem's own lengths, such as "prefill128x64+decode16x64+split".
  std::string variant() const;
  void run(const attnlab_problem& problem, const attnlab_buffers& buffers) const;

 private:
  PathRunners runners_;
  Capacity capacity_;
  CacheLayout layout_;
  std::vector<PlannedLaunch> launches_;
  int part_rows_ = 0;  // launches run one after another, and share them
  size_t workspace_bytes_;
  DeviceArray<unsigned> counters_;  // not in the workspace, which may hold anything
};

}  // namespace attnlab::cuda
