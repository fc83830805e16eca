// The host side that `cuda` and `cuda-hopper` share: what they refuse, upload and launch.
#pragma once

#include "kernels/cuda/runtime.h"
#include "kernels/cuda/tiled/functions.h"
#include "kernels/cuda/tiled/planner.h"

namespace attnlab::cuda {

/// Runs the work items of one path.
class CodePathRunner {
 public:
  virtual ~CodePathRunner() = default;

  virtual CodePathShape shape() const = 0;
  /// Such as "prefill128x64".
  virtual std::string name() const = 0;
  virtual void assign(const std::vector<WorkItem>& items) = 0;
  virtual void run(const TiledArguments& arguments, void* stream) const = 0;
};

using PathRunners = std::array<std::unique_ptr<CodePathRunner>, path_count>;

/// A runner for the tiled kernel. Throws Unsupported, naming `kernel`, for a problem that it cannot
/// take.
std::unique_ptr<CodePathRunner> make_tiled_runner(const attnlab_problem& problem, CodePath path,
                                                  const std::string& kernel);

class TiledPlan {
 public:
  TiledPlan(const attnlab_problem& problem, const Tuning& tuning, PathRunners runners);

  size_t workspace_bytes() const { return (part_out_count_ + part_lse_count_) * sizeof(float); }
  /// Such as "prefill128x64+decode16x64+split".
  std::string variant() const;
  void run(const attnlab_problem& problem, const attnlab_buffers& buffers) const;

 private:
  TiledArguments arguments_for(const attnlab_problem& problem,
                               const attnlab_buffers& buffers) const;

  std::vector<std::unique_ptr<CodePathRunner>> runners_;  // of the paths that have work
  DeviceArray<VisibleKeys<int>> visible_;
  DeviceArray<SplitRows> splits_;
  int most_split_rows_ = 0;
  int64_t part_out_count_, part_lse_count_;
};

}  // namespace attnlab::cuda
