// A CUDA plugin whose block shares each tile of weights through shared memory, with its second
// barrier right, missing, or reached by one warp alone.
#include <attnlab/plugin.h>

#include <cmath>

namespace {

enum class Barrier { right, missing, divergent };
constexpr int tile = 64;

/// A block for each row, and a thread for each key of a tile and for each channel.
template <Barrier barrier>
__global__ void attend_row(attnlab_problem problem, attnlab_buffers buffers, int request) {
  __shared__ float scores[tile];
  const attnlab_sequence sequence = buffers.sequences[request];
  const int64_t row = sequence.q_begin * problem.q_heads + blockIdx.x;
  const int64_t end = sequence.q_offset + blockIdx.x / problem.q_heads + 1;
  const int64_t kv_head = blockIdx.x % problem.q_heads / (problem.q_heads / problem.kv_heads);
  const auto cached = [&](void* base, attnlab_strides strides, int64_t key) {
    const int64_t page =
        buffers.page_table[request * problem.table_width + key / problem.page_size];
    return static_cast<float*>(base) + page * strides.page +
           key % problem.page_size * strides.token + kv_head * strides.head;
  };

  float top = -INFINITY, total = 0, sum = 0;
  for (int64_t first = problem.window > 0 && end > problem.window ? end - problem.window : 0;
       first < end; first += tile) {
    if (first + threadIdx.x < end) {
      const float* k = cached(buffers.k_cache, problem.k_strides, first + threadIdx.x);
      float dot = 0;
      for (int d = 0; d < tile; ++d)
        dot += static_cast<const float*>(buffers.q)[row * tile + d] * k[d];
      scores[threadIdx.x] = dot * problem.scale;
    }
    __syncthreads();
    for (int j = 0; j < tile && first + j < end; ++j) {
      const float new_top = fmaxf(top, scores[j]), shrink = expf(top - new_top),
                  weight = expf(scores[j] - new_top);
      sum = sum * shrink +
            weight * cached(buffers.v_cache, problem.v_strides, first + j)[threadIdx.x];
      total = total * shrink + weight;
      top = new_top;
    }
    if (barrier == Barrier::right || (barrier == Barrier::divergent && threadIdx.x < 32))
      __syncthreads();
  }
  static_cast<float*>(buffers.out)[row * tile + threadIdx.x] = sum / total;
}

template <Barrier barrier>
attnlab_status attend(const attnlab_problem* problem, const attnlab_plan* /*plan*/,
                      const attnlab_buffers* buffers, attnlab_message* /*message*/) {
  if (problem->head_dim != tile) return ATTNLAB_UNSUPPORTED;
  for (int request = 0; request < problem->batch; ++request) {
    const unsigned rows = problem->sequences[request].q_len * problem->q_heads;
    if (rows > 0)
      attend_row<barrier><<<rows, tile, 0, static_cast<cudaStream_t>(buffers->stream)>>>(
          *problem, *buffers, request);
  }
  return ATTNLAB_OK;
}

template <Barrier barrier>
const attnlab_kernel* kernel_with(const char* name) {
  static const attnlab_kernel kernel{.size = sizeof kernel,
                                     .name = name,
                                     .dtypes = ATTNLAB_F32,
                                     .features = ATTNLAB_WINDOW,
                                     .attend = attend<barrier>};
  return &kernel;
}

}  // namespace

const attnlab_plugin* attnlab_plugin_entry() {
  static const attnlab_kernel* const kernels[] = {
      kernel_with<Barrier::right>("tiles"), kernel_with<Barrier::missing>("missing-barrier"),
      kernel_with<Barrier::divergent>("divergent-barrier"), nullptr};
  static const attnlab_plugin plugin{sizeof plugin, ATTNLAB_ABI_VERSION, ATTNLAB_CUDA_MEMORY,
                                     kernels};
  return &plugin;
}
