#include "kernels/cuda/tiled/plan.h"

#include <algorithm>

namespace attnlab::cuda {
namespace {

TiledFunction find_function(const attnlab_problem& problem, CodePath path) {
  if (problem.kv_dtype == ATTNLAB_FP8) return tiled_function_fp8(problem.dtype, problem.head_dim);
  const auto find = problem.dtype == ATTNLAB_F16 ? tiled_function_f16 : tiled_function_bf16;
  return find(problem.head_dim, path);
}

void require_supported(const attnlab_problem& problem, const std::string& kernel) {
  const auto refuse = [&](const std::string& need) {
    throw Unsupported(kernel + " needs " + need + "; cuda-simple has no such limit");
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

/// A block for each item and KV head.
class TiledRunner final : public CodePathRunner {
 public:
  TiledRunner(const TiledFunction& function, CodePath path) : function_(function), path_(path) {
    grant_shared_memory(function.function, function.shared_bytes);
  }

  CodePathShape shape() const override {
    int blocks = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
              &blocks, reinterpret_cast<const void*>(function_.function), function_.threads,
              function_.shared_bytes),
          "finding the occupancy");
    return {.rows = function_.rows,
            .keys = function_.keys,
            .resident_blocks = blocks * device_attribute(cudaDevAttrMultiProcessorCount)};
  }

  std::string name() const override {
    return path_names[path_] + std::to_string(function_.rows) + 'x' +
           std::to_string(function_.keys);
  }

  void assign(const std::vector<WorkItem>& items) override { items_ = DeviceArray(items); }

  void run(const TiledArguments& arguments, void* stream) const override {
    TiledArguments own = arguments;
    own.items = items_.data();
    const Launch launch = {.name = path_names[path_],
                           .grid = block_count(items_.size() * arguments.map.kv_heads),
                           .threads = function_.threads,
                           .shared_bytes = function_.shared_bytes,
                           .stream = stream};
    launch(function_.function, own);
  }

 private:
  TiledFunction function_;
  CodePath path_;
  DeviceArray<WorkItem> items_;
};

}  // namespace

std::unique_ptr<CodePathRunner> make_tiled_runner(const attnlab_problem& problem, CodePath path,
                                                  const std::string& kernel) {
  require_supported(problem, kernel);
  return std::make_unique<TiledRunner>(find_function(problem, path), path);
}

TiledPlan::TiledPlan(const attnlab_problem& problem, const Tuning& tuning, PathRunners runners) {
  const WorkList work = plan_work(problem, {runners[0]->shape(), runners[1]->shape()}, tuning);
  for (const CodePath path : {prefill_path, decode_path}) {
    if (work.items[path].empty()) continue;
    runners[path]->assign(work.items[path]);
    runners_.push_back(std::move(runners[path]));
  }
  visible_ = DeviceArray(work.visible);
  splits_ = DeviceArray(work.splits);
  for (const SplitRows& split : work.splits) {
    most_split_rows_ = std::max(most_split_rows_, split.rows.rows);
  }
  part_lse_count_ = work.part_rows * problem.kv_heads;
  part_out_count_ = part_lse_count_ * problem.head_dim;
}

std::string TiledPlan::variant() const {
  std::string name;
  for (const auto& runner : runners_) name += (name.empty() ? "" : "+") + runner->name();
  return splits_.size() > 0 ? name + "+split" : name;
}

void TiledPlan::run(const attnlab_problem& problem, const attnlab_buffers& buffers) const {
  const TiledArguments arguments = arguments_for(problem, buffers);
  for (const auto& runner : runners_) runner->run(arguments, buffers.stream);
  join_splits(problem.dtype, {splits_.data(), arguments.map, problem.head_dim, arguments.results},
              splits_.size(), most_split_rows_, buffers.stream);
}

TiledArguments TiledPlan::arguments_for(const attnlab_problem& problem,
                                        const attnlab_buffers& buffers) const {
  auto* parts = static_cast<float*>(buffers.workspace);
  const auto view = [&](void* base, attnlab_strides strides) {
    const int packed = 2 / element_bytes(problem.kv_dtype);
    return PagedView{base, {strides.page / packed, strides.token / packed, strides.head / packed}};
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

}  // namespace attnlab::cuda
