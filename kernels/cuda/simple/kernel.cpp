// The host side of `cuda-simple`.
#include <algorithm>

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/simple/attend.h"

namespace attnlab::cuda {
namespace {

std::vector<Query> list_queries(const attnlab_problem& problem) {
  std::vector<Query> queries;
  for (int64_t request = 0; request < problem.batch; ++request) {
    const attnlab_sequence& sequence = problem.sequences[request];
    queries.resize(std::max<size_t>(queries.size(), sequence.q_begin + sequence.q_len));
    for (int64_t index = 0; index < sequence.q_len; ++index) {
      queries[sequence.q_begin + index] = {.keys = visible_keys(problem, sequence, index),
                                           .position = sequence.q_offset + index,
                                           .sequence = request};
    }
  }
  return queries;
}

class SimplePlan {
 public:
  explicit SimplePlan(const attnlab_problem& problem) {
    if (*problem.tuning != '\0') {
      throw std::invalid_argument(std::string("unknown tuning option '") + problem.tuning +
                                  "': cuda-simple has none");
    }
    queries_ = DeviceArray(list_queries(problem));
    grid_ = dim3(block_count(queries_.size() * problem.q_heads),
                 divide_up(problem.v_dim, simple_block_channels));
  }

  static size_t workspace_bytes() { return 0; }
  static std::string variant() { return "warp-per-row"; }

  void run(const attnlab_problem& problem, const attnlab_buffers& buffers) const {
    const Launch launch = {
        .name = "attend", .grid = grid_, .threads = 32, .stream = buffers.stream};
    launch(simple_function(problem.dtype, problem.kv_dtype), {problem, buffers, queries_.data()});
  }

 private:
  DeviceArray<Query> queries_;
  dim3 grid_;
};

}  // namespace

const attnlab_kernel simple_kernel = with_functions<SimplePlan>(
    {.name = "cuda-simple",
     .summary = "a warp to a row: slow, but takes any dims, strides and mask",
     .dtypes = ATTNLAB_F32 | ATTNLAB_F16 | ATTNLAB_BF16,
     .features = common_features | ATTNLAB_MASK | ATTNLAB_BIAS | ATTNLAB_V_DIM | ATTNLAB_KV_DTYPE});

}  // namespace attnlab::cuda
