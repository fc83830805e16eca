// Transposes a matrix through shared memory, with and without padding, and prints what the emulator
// counted. Remove the __syncthreads() to see a fault reported.
#include <attnlab/emulator.h>

#include <cinttypes>
#include <cstdio>
#include <numeric>
#include <vector>

constexpr int size = 128, tile = 32;

template <int padding>
__global__ void transpose(float* out, const float* in) {
  __shared__ float staged[tile][tile + padding];
  const unsigned row = blockIdx.y * tile, column = blockIdx.x * tile;
  staged[threadIdx.y][threadIdx.x] = in[(row + threadIdx.y) * size + column + threadIdx.x];
  __syncthreads();
  out[(column + threadIdx.y) * size + row + threadIdx.x] = staged[threadIdx.x][threadIdx.y];
}

template <int padding>
bool transposes_correctly() {
  std::vector<float> matrix(size * size);
  std::iota(matrix.begin(), matrix.end(), 0.0F);
  const size_t bytes = matrix.size() * sizeof(float);
  float *in = nullptr, *out = nullptr;
  cudaMalloc(&in, bytes);
  cudaMalloc(&out, bytes);
  cudaMemcpy(in, matrix.data(), bytes, cudaMemcpyHostToDevice);
  transpose<padding><<<dim3(size / tile, size / tile), dim3(tile, tile)>>>(out, in);
  cudaMemcpy(matrix.data(), out, bytes, cudaMemcpyDeviceToHost);
  cudaFree(in);
  cudaFree(out);

  // The emulator has already printed any fault; cudaGetErrorString has the same text.
  bool correct = cudaGetLastError() == cudaSuccess;
  for (int index = 0; index < size * size; ++index) {
    const int source = index % size * size + index / size;
    correct = correct && matrix[index] == float(source);
  }

  attnlab_emulator_counters counters{sizeof counters};
  attnlab_emulator_take_counters(&counters);
  std::printf("padding %d: %s, %" PRIu64 " sectors read, %" PRIu64 " bank conflicts\n", padding,
              correct ? "correct" : "WRONG", counters.sectors_read, counters.bank_conflicts);
  return correct;
}

int main() { return transposes_correctly<0>() && transposes_correctly<1>() ? 0 : 1; }
