// The host side of `cuda`: what it refuses, what it uploads and what it launches.
#include <algorithm>

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/tiled/functions.h"
#include "kernels/cuda/tiled/planner.h"

namespace attnlab::cuda {
namespace {

TiledFunction find_function(const attnlab_problem& problem, Path path) {
  if (problem.kv_dtype == ATTNLAB_FP8) return tiled_function_fp8(problem.dtype, problem.head_dim);
  const auto find = problem.dtype == ATTNLAB_F16 ? tiled_function_f16 : tiled_function_bf16;
  return find(problem.head_dim, path);
}

void require_supported(const attnlab_problem& problem) {
  const auto refuse = [](const std::string& need) {
    throw Unsupported("cuda needs " + need + "; cuda-simple has no such limit");
  };
  const bool fp8 = problem.kv_dtype == ATTNLAB_FP8;
  if (!fp8 && (problem.features & ATTNLAB_KV_DTYPE))
    refuse("a cache in fp8, or unscaled in q's dtype");
  if (!find_function(problem, decode_path).function) {
    refuse(std::string("a head dim of ") + (fp8 ? "64, 128 or 256 for fp8" : "64, 96, 128 or 256") +
           ", not " + std::to_string(problem.head_dim));
  }
  if (!rows_are_aligned(problem)) {
    refuse("cache strides that are multiples of " + std::to_string(fp8 ? 16 : 8) + " elements");
  }
  for (int64_t index = 0; index < problem.batch; ++index) {
    const attnlab_sequence& sequence = problem.sequences[index];
    if (std::max(sequence.kv_len, sequence.q_begin + sequence.q_len) >= tiled_length_limit) {
      refuse("fewer than 2^30 keys in a sequence and queries in a step");
    }
  }
}

/// Grants the function its shared memory, and finds how many of its blocks run at once.
PathShape prepare(const TiledFunction& tiled) {
  const auto* function = reinterpret_cast<const void*>(tiled.function);
  check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(tiled.shared_bytes)),
        "asking for shared memory");
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, tiled.threads,
                                                      tiled.shared_bytes),
        "finding the occupancy");
  return {.rows = tiled.rows,
          .keys = tiled.keys,
          .resident_blocks = blocks * device_attribute(cudaDevAttrMultiProcessorCount)};
}

class TiledPlan {
 public:
  explicit TiledPlan(const attnlab_problem& problem) {
    Tuning tuning = parse_tuning(problem.tuning);
    require_supported(problem);
    if (problem.kv_dtype == ATTNLAB_FP8) {
      if (tuning.path == prefill_path) throw Unsupported("cuda has only its decode path for fp8");
      tuning.path = decode_path;
    }
    functions_ = {find_function(problem, prefill_path), find_function(problem, decode_path)};
    const WorkList work =
        plan_work(problem, {prepare(functions_[0]), prepare(functions_[1])}, tuning);
    visible_ = DeviceArray(work.visible);
    items_ = {DeviceArray(work.items[0]), DeviceArray(work.items[1])};
    splits_ = DeviceArray(work.splits);
    for (const SplitRows& split : work.splits) {
      most_split_rows_ = std::max(most_split_rows_, split.rows.rows);
    }
    part_lse_count_ = work.part_rows * problem.kv_heads;
    part_out_count_ = part_lse_count_ * problem.head_dim;
  }

  size_t workspace_bytes() const { return (part_out_count_ + part_lse_count_) * sizeof(float); }

  /// Such as "prefill128x64+decode16x64+split".
  std::string variant() const {
    std::string name;
    for (const Path path : {prefill_path, decode_path}) {
      if (items_[path].size() == 0) continue;
      if (!name.empty()) name += '+';
      name += path_names[path] + std::to_string(functions_[path].rows) + 'x' +
              std::to_string(functions_[path].keys);
    }
    return splits_.size() > 0 ? name + "+split" : name;
  }

  void run(const attnlab_problem& problem, const attnlab_buffers& buffers) const {
    TiledArguments arguments = arguments_for(problem, buffers);
    for (const Path path : {prefill_path, decode_path}) {
      arguments.items = items_[path].data();
      const Launch launch = {.name = path_names[path],
                             .grid = block_count(items_[path].size() * problem.kv_heads),
                             .threads = functions_[path].threads,
                             .shared_bytes = functions_[path].shared_bytes,
                             .stream = buffers.stream};
      launch(functions_[path].function, arguments);
    }
    join_splits(problem.dtype, {splits_.data(), arguments.map, problem.head_dim, arguments.results},
                splits_.size(), most_split_rows_, buffers.stream);
  }

 private:
  TiledArguments arguments_for(const attnlab_problem& problem,
                               const attnlab_buffers& buffers) const {
    auto* parts = static_cast<float*>(buffers.workspace);
    const auto view = [&](void* base, attnlab_strides strides) {
      const int packed = 2 / element_bytes(problem.kv_dtype);
      return PagedView{base,
                       {strides.page / packed, strides.token / packed, strides.head / packed}};
    };
    const float scale = problem.scale * problem.k_scale;
    return {.visible = visible_.data(),
            .map = {Divisor(problem.q_heads / problem.kv_heads), problem.kv_heads},
            .q = buffers.q,
            .k = view(buffers.k_cache, problem.k_strides),
            .v = view(buffers.v_cache, problem.v_strides),
            .page_table = buffers.page_table,
            .table_width = problem.table_width,
            .page_size = Divisor(static_cast<int>(std::min(problem.page_size, tiled_length_limit))),
            .scale = problem.softcap != 0 ? scale / problem.softcap : scale,
            .softcap = problem.softcap,
            .alibi_slopes = buffers.alibi_slopes,
            .sink_logits = buffers.sink_logits,
            .results = {buffers.out, buffers.lse, parts, parts + part_out_count_},
            .v_scale = problem.v_scale};
  }

  std::array<TiledFunction, path_count> functions_;
  std::array<DeviceArray<WorkItem>, path_count> items_;
  DeviceArray<VisibleKeys<int>> visible_;
  DeviceArray<SplitRows> splits_;
  int most_split_rows_ = 0;
  int64_t part_out_count_, part_lse_count_;
};

}  // namespace

const attnlab_kernel tiled_kernel = with_functions<TiledPlan>(
    {.name = "cuda",
     .summary = "tensor-core prefill and split-KV decode for sm_80 and later",
     .dtypes = ATTNLAB_F16 | ATTNLAB_BF16,
     .features = common_features | ATTNLAB_KV_DTYPE});

}  // namespace attnlab::cuda
