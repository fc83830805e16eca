// Launches a kernel with a stack and shared memory, prints its resources, and checks no error.
#include <cstdio>

__global__ void shuffle_through_memory(int* values, int pick) {
  __shared__ int staged[300];
  int own[60] = {};
  for (int index = 0; index < 21; ++index) own[values[index] & 15] = index;
  staged[threadIdx.x] = own[pick];
  __syncthreads();
  values[threadIdx.x] = staged[pick];
}

int main() {
  int* values = nullptr;
  cudaMalloc(&values, 32 * sizeof(int));
  shuffle_through_memory<<<1, 32>>>(values, 3);
  cudaFuncAttributes attributes{};
  cudaFuncGetAttributes(&attributes, shuffle_through_memory);
  std::printf("stack %zu registers %d shared %zu\n", attributes.localSizeBytes, attributes.numRegs,
              attributes.sharedSizeBytes);
}
