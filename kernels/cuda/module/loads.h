// Kernels that do nothing but keep one part of a GPU busy.
#pragma once

#include <attnlab/plugin.h>
#include <cuda_runtime_api.h>

namespace attnlab::cuda {

/// Queues `rounds` of independent multiply-adds in every warp of `blocks` blocks: FMA for f32, else
/// mma.sync. Returns the number of floating-point operations.
double queue_arithmetic(attnlab_dtype dtype, int blocks, int rounds, cudaStream_t stream);

/// Queues one read of every byte. Their number is a multiple of `read_block_bytes`.
void queue_read(const void* memory, size_t bytes, cudaStream_t stream);
constexpr size_t read_block_bytes = size_t{32} << 10;

void queue_delay(int clock_cycles, cudaStream_t stream);

}  // namespace attnlab::cuda
