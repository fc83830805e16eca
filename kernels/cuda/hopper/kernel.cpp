// `cuda-hopper`: the warp-specialised kernel for prefill, and the tiled one for decode, which is
// bound by memory and has too few rows for wgmma.
#include <algorithm>

#include "kernels/cuda/hopper/schedule.h"
#include "kernels/cuda/hopper/tensor_maps.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/tiled/plan.h"

namespace attnlab::cuda {
namespace {

[[noreturn]] void refuse_on_hopper(const std::string& need, const char* other_kernel) {
  throw Unsupported("cuda-hopper needs " + need + "; try " + other_kernel);
}

/// Returns an index into `hopper_tiles`.
size_t choose_tile(int dim, const std::optional<std::string>& wanted) {
  std::string names_for_dim;
  bool known = !wanted;
  for (size_t index = 0; index < std::size(hopper_tiles); ++index) {
    const std::string name = hopper_tiles[index].name();
    known |= name == wanted;
    if (static_cast<int>(hopper_tiles[index].dim) != dim) continue;
    if (name == wanted.value_or(name)) return index;
    names_for_dim += (names_for_dim.empty() ? "" : ", ") + name;
  }
  if (names_for_dim.empty()) {
    refuse_on_hopper("a head dim of 64, 128 or 256, not " + std::to_string(dim),
                     dim == 96 ? "cuda" : "cuda-simple");
  }
  const std::string reason = "cuda-hopper has no tile '" + wanted.value_or("") + "' for dim " +
                             std::to_string(dim) + ": it has " + names_for_dim;
  // A sweep over dims and tiles skips the pairs that do not exist, but a misspelling is an error.
  if (known) throw Unsupported(reason);
  throw std::invalid_argument(reason);
}

void require_hopper_limits(const attnlab_problem& problem, const HopperTile& tile) {
  const int architecture = 10 * device_attribute(cudaDevAttrComputeCapabilityMajor) +
                           device_attribute(cudaDevAttrComputeCapabilityMinor);
  if (architecture != 90) {
    refuse_on_hopper("an sm_90 GPU, such as an H100, not sm_" + std::to_string(architecture),
                     "cuda");
  }
  if (problem.q_heads / problem.kv_heads > static_cast<int>(tile.rows)) {
    refuse_on_hopper("at most " + std::to_string(tile.rows) + " query heads to a KV head", "cuda");
  }
  const attnlab_strides &k = problem.k_strides, &v = problem.v_strides;
  if (std::max({k.page, k.token, k.head, v.page, v.token, v.head}) >= tensor_stride_limit) {
    refuse_on_hopper("cache strides below 2^39 elements", "cuda");
  }
}

class HopperRunner final : public CodePathRunner {
 public:
  HopperRunner(const attnlab_problem& problem, size_t tile)
      : tile_(hopper_tiles[tile]),
        function_(problem.dtype == ATTNLAB_F16 ? hopper_function_f16(tile)
                                               : hopper_function_bf16(tile)),
        maps_(problem, tile_.rows),
        kv_heads_(problem.kv_heads) {
    grant_shared_memory(function_.function, function_.shared_bytes);
  }

  CodePathShape shape() const override {
    return {.rows = static_cast<int>(maps_.query_rows()),
            .keys = static_cast<int>(tile_.keys),
            .resident_blocks = device_attribute(cudaDevAttrMultiProcessorCount)};
  }

  std::string name() const override { return "hopper" + tile_.name(); }

  void assign(const std::vector<WorkItem>& items) override {
    const Schedule schedule = schedule_tasks(items, kv_heads_, shape().resident_blocks);
    tasks_ = DeviceArray(schedule.tasks);
    first_tasks_ = DeviceArray(schedule.first_tasks);
  }

  void run(const TiledArguments& tiled, void* stream) const override {
    const HopperArguments arguments = {.q = maps_.for_queries(tiled.q),
                                       .k = maps_.for_cache(tiled.k),
                                       .v = maps_.for_cache(tiled.v),
                                       .tasks = tasks_.data(),
                                       .first_tasks = first_tasks_.data(),
                                       .query_rows = maps_.query_rows(),
                                       .run_keys = maps_.run_keys(),
                                       .tiled = tiled};
    const Launch launch = {.name = "prefill",
                           .grid = block_count(first_tasks_.size() - 1),
                           .threads = function_.threads,
                           .shared_bytes = function_.shared_bytes,
                           .stream = stream};
    launch(function_.function, arguments);
  }

 private:
  HopperTile tile_;
  HopperFunction function_;
  TensorMaps maps_;
  int kv_heads_;
  DeviceArray<Task> tasks_;
  DeviceArray<int> first_tasks_;
};

TiledPlan plan_for_hopper(const attnlab_problem& problem) {
  const Tuning tuning = parse_tuning(problem.tuning, true);
  const size_t tile = choose_tile(problem.head_dim, tuning.tile);
  require_hopper_limits(problem, hopper_tiles[tile]);
  return {problem,
          tuning,
          {std::make_unique<HopperRunner>(problem, tile),
           make_tiled_runner(problem, decode_path, "cuda-hopper")}};
}

struct HopperPlan : TiledPlan {
  explicit HopperPlan(const attnlab_problem& problem) : TiledPlan(plan_for_hopper(problem)) {}
};

}  // namespace

const attnlab_kernel hopper_kernel = with_functions<HopperPlan>(
    {.name = "cuda-hopper",
     .summary = "warp-specialised prefill with wgmma and TMA for sm_90, and cuda's decode",
     .dtypes = ATTNLAB_F16 | ATTNLAB_BF16,
     .features = common_features});

}  // namespace attnlab::cuda
