// `cuda-hopper`: the warp-specialised kernel for prefill, and the tiled one for up to 64 rows,
// which are bound by memory and too few for two warpgroups.
#include <algorithm>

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
  if (std::max({k.page, k.token, k.head, v.page, v.token, v.head}) >= tensor_stride_limit / 2) {
    refuse_on_hopper("cache strides below 2^39 elements", "cuda");
  }
}

class HopperRunner final : public CodePathRunner {
 public:
  HopperRunner(const attnlab_problem& problem, size_t tile)
      : tile_(hopper_tiles[tile]),
        function_(problem.dtype == ATTNLAB_F16 ? hopper_function_f16(tile)
                                               : hopper_function_bf16(tile)),
        maps_(problem, tile_) {
    grant_shared_memory(function_.function, function_.shared_bytes);
  }

  BlockShape shape() const override {
    const auto keys = static_cast<int>(tile_.keys);
    return {.rows = static_cast<int>(maps_.query_rows()),
            .keys = keys,
            .warp_keys = keys,
            .resident = 1,
            .warps = static_cast<int>(function_.threads / 32),
            .loads_boxes = true};
  }

  std::string name() const override { return "hopper" + tile_.name(); }

  void run(const TiledArguments& tiled, unsigned blocks, void* stream) const override {
    const Launch launch = {.name = "prefill",
                           .grid = blocks,
                           .threads = function_.threads,
                           .shared_bytes = function_.shared_bytes,
                           .stream = stream};
    launch(function_.function, {.q = maps_.for_queries(tiled.q),
                                .k = maps_.for_cache(tiled.own.k.rows),
                                .v = maps_.for_cache(tiled.own.v.rows),
                                .tiled = tiled});
  }

 private:
  HopperTile tile_;
  HopperFunction function_;
  TensorMaps maps_;
};

TiledPlan plan_for_hopper(const attnlab_problem& problem) {
  const Tuning tuning = parse_tuning(problem.tuning, true);
  const size_t tile = choose_tile(problem.head_dim, tuning.tile);
  require_hopper_limits(problem, hopper_tiles[tile]);
  PathRunners runners = make_tiled_runners(problem, "cuda-hopper");
  runners[prefill_path] = std::make_unique<HopperRunner>(problem, tile);
  return {problem, tuning, std::move(runners)};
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
