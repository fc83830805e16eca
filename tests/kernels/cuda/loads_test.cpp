// A GPU's measured limits are only as right as the work that these kernels claim to do.
#include "kernels/cuda/module/loads.h"

#include <attnlab/emulator.h>
#include <gtest/gtest.h>

#include "kernels/cuda/runtime.h"

namespace attnlab::cuda {
namespace {

attnlab_emulator_counters finish() {
  check(cudaDeviceSynchronize(), "running a load");
  attnlab_emulator_counters counters = {.size = sizeof counters};
  attnlab_emulator_take_counters(&counters);
  return counters;
}

TEST(CudaLoads, TensorCoreOperationsAreCountedExactly) {
  for (const attnlab_dtype dtype : {ATTNLAB_F16, ATTNLAB_BF16}) {
    const double operations = queue_arithmetic(dtype, 3, 11, nullptr);
    EXPECT_EQ(operations, finish().mma_instructions * 2 * 16 * 8 * 16);
  }
}

TEST(CudaLoads, NearlyEveryFloat32InstructionIsACountedMultiplyAdd) {
  const double warp_multiply_adds = queue_arithmetic(ATTNLAB_F32, 1, 512, nullptr) / (2 * 32);
  const double share = warp_multiply_adds / finish().instructions;
  EXPECT_LE(share, 1);
  EXPECT_GT(share, 0.95);
}

TEST(CudaLoads, AReadTakesEachSectorOnce) {
  const DeviceArray<char> memory(3 * read_block_bytes);
  queue_read(memory.data(), memory.size(), nullptr);
  EXPECT_EQ(finish().sectors_read * 32, memory.size());
}

}  // namespace
}  // namespace attnlab::cuda
