// Sliding-window attention in bf16, with a warp for each query and head. It has no append, so
// attnlab fills the cache for it.
#include <attnlab/plugin.h>
#include <cuda_bf16.h>

#include <cmath>
#include <cstdio>

namespace {

constexpr int lanes = 32;
constexpr int max_dim = 128;

__global__ void attend_row(attnlab_problem problem, attnlab_buffers buffers) {
  const attnlab_sequence sequence = buffers.sequences[blockIdx.y];
  const int64_t query = blockIdx.x / problem.q_heads;
  if (query >= sequence.q_len) return;
  const int64_t row = sequence.q_begin * problem.q_heads + blockIdx.x;
  const int64_t position = sequence.q_offset + query;
  const int64_t kv_head = blockIdx.x % problem.q_heads / (problem.q_heads / problem.kv_heads);
  const int32_t* pages = buffers.page_table + blockIdx.y * problem.table_width;
  const auto cached = [&](const void* base, attnlab_strides strides, int64_t key) {
    return static_cast<const nv_bfloat16*>(base) + pages[key / problem.page_size] * strides.page +
           key % problem.page_size * strides.token + kv_head * strides.head;
  };
  const nv_bfloat16* q = static_cast<const nv_bfloat16*>(buffers.q) + row * problem.head_dim;

  float top = -INFINITY, total = 0, sums[max_dim / lanes] = {};
  const int64_t first = problem.window > 0 ? position - problem.window + 1 : 0;
  for (int64_t key = first > 0 ? first : 0; key <= position; ++key) {
    const nv_bfloat16* k = cached(buffers.k_cache, problem.k_strides, key);
    const nv_bfloat16* v = cached(buffers.v_cache, problem.v_strides, key);
    float score = 0;
    for (int d = threadIdx.x; d < problem.head_dim; d += lanes) score += float(q[d]) * float(k[d]);
    for (int step = lanes / 2; step > 0; step /= 2) score += __shfl_xor_sync(~0U, score, step);
    score *= problem.scale;

    const float new_top = fmaxf(top, score), shrink = expf(top - new_top),
                weight = expf(score - new_top);
    for (int d = threadIdx.x; d < problem.head_dim; d += lanes) {
      sums[d / lanes] = sums[d / lanes] * shrink + weight * float(v[d]);
    }
    total = total * shrink + weight;
    top = new_top;
  }
  nv_bfloat16* out = static_cast<nv_bfloat16*>(buffers.out) + row * problem.head_dim;
  for (int d = threadIdx.x; d < problem.head_dim; d += lanes) out[d] = sums[d / lanes] / total;
}

attnlab_status plan(const attnlab_problem* problem, attnlab_plan* /*plan*/,
                    attnlab_message* message) {
  if (problem->head_dim <= max_dim) return ATTNLAB_OK;
  std::snprintf(message->text, sizeof message->text, "warp takes dims up to %d", max_dim);
  return ATTNLAB_UNSUPPORTED;
}

attnlab_status attend(const attnlab_problem* problem, const attnlab_plan* /*plan*/,
                      const attnlab_buffers* buffers, attnlab_message* message) {
  int64_t longest = 0;
  for (int64_t request = 0; request < problem->batch; ++request) {
    if (problem->sequences[request].q_len > longest) longest = problem->sequences[request].q_len;
  }
  const dim3 grid(longest * problem->q_heads, problem->batch);
  attend_row<<<grid, lanes, 0, static_cast<cudaStream_t>(buffers->stream)>>>(*problem, *buffers);
  const cudaError_t error = cudaGetLastError();
  std::snprintf(message->text, sizeof message->text, "%s", cudaGetErrorString(error));
  return error == cudaSuccess ? ATTNLAB_OK : ATTNLAB_FAILED;
}

}  // namespace

const attnlab_plugin* attnlab_plugin_entry() {
  static attnlab_kernel kernel{sizeof kernel, "warp", "a warp for each row", ATTNLAB_BF16,
                               ATTNLAB_WINDOW};
  kernel.plan = plan;
  kernel.attend = attend;
  static const attnlab_kernel* const kernels[] = {&kernel, nullptr};
  static const attnlab_plugin plugin{sizeof plugin, ATTNLAB_ABI_VERSION, ATTNLAB_CUDA_MEMORY,
                                     kernels};
  return &plugin;
}
