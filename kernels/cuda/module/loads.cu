#include "kernels/cuda/module/loads.h"
#include "kernels/cuda/primitives/dtypes.cuh"
#include "kernels/cuda/primitives/instructions.cuh"
#include "kernels/cuda/primitives/warp.cuh"
#include "kernels/cuda/runtime.h"

namespace attnlab::cuda {

constexpr unsigned load_threads = 256;
constexpr int chains = 8;  // of four sums each: enough to hide any latency

/// Results may be stored here, so the compiler cannot remove the work that makes them.
__device__ float unused_result;

template <class T>
__global__ void repeat_arithmetic(int rounds) {
  const float value = 1.0f / (threadIdx.x + 2);
  float sums[chains][4];
#pragma unroll
  for (int i = 0; i < chains * 4; ++i) sums[i / 4][i % 4] = value * i;
#pragma unroll 8
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (auto& chain : sums) {
      if constexpr (std::is_same_v<T, float>) {
#pragma unroll
        for (float& sum : chain) sum = fmaf(sum, value, 0.5f);
      } else {
        const uint32_t pair = pack<T>(value, -value);
        multiply_add<T>(chain, {pair, pair, pair, pair}, pair, pair);
      }
    }
  }
  float total = 0;
#pragma unroll
  for (int i = 0; i < chains * 4; ++i) total += sums[i / 4][i % 4];
  if (total == -1) unused_result = total;
}

__global__ void read_memory(const uint4* memory) {
  constexpr unsigned block_chunks = read_block_bytes / sizeof(uint4);
  const uint4* chunks = memory + size_t{blockIdx.x} * block_chunks + threadIdx.x;
  unsigned bits = 0;
#pragma unroll
  for (unsigned i = 0; i < block_chunks; i += load_threads) {
    const uint4 chunk = __ldg(chunks + i);
    bits ^= chunk.x ^ chunk.y ^ chunk.z ^ chunk.w;
  }
  if (bits == 1) unused_result = 1;
}

__global__ void delay(int clock_cycles) {
  const long long start = clock64();
  while (clock64() - start < clock_cycles) continue;
}

double queue_arithmetic(attnlab_dtype dtype, int blocks, int rounds, cudaStream_t stream) {
  const Launch launch = {
      .name = "arithmetic", .grid = block_count(blocks), .threads = load_threads, .stream = stream};
  with_type(dtype, [&]<class T>(T) { launch(repeat_arithmetic<T>, rounds); });
  const int chain_multiply_adds = dtype == ATTNLAB_F32 ? 4 * warp_lanes : 16 * 8 * 16;
  constexpr int warps = load_threads / warp_lanes;
  return 2.0 * chain_multiply_adds * chains * rounds * warps * blocks;
}

void queue_read(const void* memory, size_t bytes, cudaStream_t stream) {
  const Launch launch = {.name = "reading memory",
                         .grid = block_count(bytes / read_block_bytes),
                         .threads = load_threads,
                         .stream = stream};
  launch(read_memory, static_cast<const uint4*>(memory));
}

void queue_delay(int clock_cycles, cudaStream_t stream) {
  Launch{.name = "delay", .grid = 1, .threads = 1, .stream = stream}(delay, clock_cycles);
}

}  // namespace attnlab::cuda
