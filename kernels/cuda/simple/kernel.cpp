// The host side of `cuda-simple`.
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/simple/attend.h"

namespace attnlab::cuda {
namespace {

class SimplePlan {
 public:
  explicit SimplePlan(const attnlab_problem& problem)
      : capacity_(problem),
        layout_(problem),
        grid_(block_count(problem.batch * problem.q_heads),
              blocks_per_sequence(problem, &attnlab_sequence::q_len),
              divide_up(problem.v_dim, simple_block_channels)) {
    if (*problem.tuning != '\0') {
      throw std::invalid_argument(std::string("unknown tuning option '") + problem.tuning +
                                  "': cuda-simple has none");
    }
    if (capacity_.tokens > INT32_MAX)
      throw Unsupported("cuda-simple needs fewer than 2^31 queries");
  }

  static size_t workspace_bytes() { return 0; }
  static std::string variant() { return "warp-per-row"; }

  void run(const attnlab_problem& problem, const attnlab_buffers& buffers) const {
    const Launch launch = {
        .name = "attend", .grid = grid_, .threads = 32, .stream = buffers.stream};
    launch(simple_function(problem.dtype, problem.kv_dtype),
           {problem, buffers, capacity_, KeyRules(problem, buffers), layout_.own(buffers),
            layout_.extra(buffers)});
  }

 private:
  Capacity capacity_;
  CacheLayout layout_;
  dim3 grid_;
};

}  // namespace

const attnlab_kernel simple_kernel = with_functions<SimplePlan>(
    {.name = "cuda-simple",
     .summary = "a warp to a row: slow, but takes any dims, strides, term and format",
     .dtypes = ATTNLAB_F32 | ATTNLAB_F16 | ATTNLAB_BF16,
     .features = common_features | cache_features | ATTNLAB_MASK | ATTNLAB_BIAS,
     .kv_formats = "fp8_e5m2,int8_per_token,fp8_per_token,q8_0,q4_0,mlx8,mlx4,nvfp4,fp8_ds_mla,"
                   "custom"});

}  // namespace attnlab::cuda
