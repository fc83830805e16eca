// Kernels whose counts can be worked out on paper.
#include <attnlab/emulator.h>
#include <cuda_pipeline.h>

#include "tests/emulator/cuda/device_array.h"

namespace {

attnlab_emulator_counters take_counters() {
  attnlab_emulator_counters counters{.size = sizeof counters};
  attnlab_emulator_take_counters(&counters);
  return counters;
}

template <class Launch>
attnlab_emulator_counters count(Launch launch) {
  take_counters();
  launch();
  EXPECT_TRUE(collects(cudaSuccess));
  return take_counters();
}

template <class T>
__global__ void gather(T* to, const T* from, int stride) {
  to[threadIdx.x] = from[int(threadIdx.x) * stride];
}

TEST(Counters, SectorsAreThoseThatEachWarpTouches) {
  const DeviceArray<float> to(256), from(4096);
  const auto sectors_read = [&](int offset, int stride) {
    return count([&] { gather<float><<<1, 64>>>(to, from + offset, stride); }).sectors_read;
  };
  EXPECT_EQ(sectors_read(0, 1), 2 * 4);
  EXPECT_EQ(sectors_read(1, 1), 2 * 5);
  EXPECT_EQ(sectors_read(63, -1), 2 * 4);
  EXPECT_EQ(sectors_read(0, 0), 2 * 1);
  EXPECT_EQ(sectors_read(0, 2), 2 * 8);
  EXPECT_EQ(sectors_read(0, 9), 2 * 32);

  const DeviceArray<float4> vectors(64), copies(64);
  const auto wide = count([&] { gather<float4><<<3, 40>>>(copies, vectors, 1); });
  EXPECT_EQ(wide.sectors_read, 3 * 20);
  EXPECT_EQ(wide.sectors_written, 3 * 20);
}

template <class T>
__global__ void through_shared(T* data, int write_stride, int read_stride) {
  __shared__ T staged[32 * 33];
  data += 32 * blockIdx.x;
  staged[threadIdx.x * write_stride] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = staged[threadIdx.x * read_stride];
}

template <class T>
uint64_t conflicts(int write_stride, int read_stride) {
  const DeviceArray<T> data(32);
  return count([&] { through_shared<T><<<1, 32>>>(data, write_stride, read_stride); })
      .bank_conflicts;
}

TEST(Counters, BankConflictsAreTheExtraPasses) {
  EXPECT_EQ(conflicts<float>(1, 1), 0);
  EXPECT_EQ(conflicts<float>(1, 0), 0);
  EXPECT_EQ(conflicts<float>(33, 2), 1);
  EXPECT_EQ(conflicts<float>(32, 32), 2 * 31);
  EXPECT_EQ(conflicts<short>(1, 2), 0);
  EXPECT_EQ(conflicts<short>(1, 4), 1);
  EXPECT_EQ(conflicts<double>(1, 1), 0);
  EXPECT_EQ(conflicts<double>(1, 2), 2 * 1);
  EXPECT_EQ(conflicts<float4>(1, 9), 0);
  EXPECT_EQ(conflicts<float4>(1, 8), 4 * 7);
}

/// Each round copies 32 rows of 16 bytes, of which `rows_read` come from memory, and multiplies.
__global__ void tensor_rounds(const int4* source, int rounds, int row_stride, int rows_read) {
  extern __shared__ int4 tile[];
  int4* row = tile + threadIdx.x * row_stride;
  const auto address = unsigned(__cvta_generic_to_shared(row));
  for (int round = 0; round < rounds; ++round) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.wait_all;" ::"r"(address),
                 "l"(source + threadIdx.x), "r"(int(threadIdx.x) < rows_read ? 16 : 0));
    __syncthreads();
    asm volatile(
        "{ .reg .b32 a<4>; .reg .f32 d<4>; ldmatrix.sync.aligned.m8n8.x4.shared.b16 {a0, a1, a2, "
        "a3}, [%0];"
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {d0, d1, d2, d3}, {a0, a1, a2, a3}, "
        "{a0, a1}, {d0, d1, d2, d3}; }" ::"r"(address));
    __syncthreads();
  }
}

TEST(Counters, CoverAsynchronousCopiesMatricesAndBarriers) {
  const DeviceArray<int4> source(64);
  const auto padded = count([&] { tensor_rounds<<<3, 64, 64 * 9 * 16>>>(source, 5, 9, 10); });
  EXPECT_EQ(padded.mma_instructions, 3 * 2 * 5);
  EXPECT_EQ(padded.barriers, 3 * 5 * 2);
  EXPECT_EQ(padded.sectors_read, 3 * 5 * 5);
  EXPECT_EQ(padded.sectors_written, 0);
  EXPECT_EQ(padded.bank_conflicts, 0);

  const auto unpadded = count([&] { tensor_rounds<<<1, 32, 32 * 8 * 16>>>(source, 1, 8, 32); });
  EXPECT_EQ(unpadded.bank_conflicts, 2 * 4 * 7);
}

TEST(Counters, ResourcesAreTheLargestOfTheLaunchesAndAllResetWhenTaken) {
  const DeviceArray<float> data(32);
  cudaFuncAttributes first{}, second{};
  cudaFuncGetAttributes(&first, through_shared<float>);
  cudaFuncGetAttributes(&second, gather<float>);
  const auto both = count([&] {
    through_shared<float><<<1, 32, 100>>>(data, 1, 1);
    gather<float><<<1, 32>>>(data, data, 1);
  });
  EXPECT_EQ(both.shared_bytes, 32 * 33 * sizeof(float) + 100);
  EXPECT_GT(both.registers, 0);
  EXPECT_EQ(both.registers, std::max(first.numRegs, second.numRegs));
  EXPECT_EQ(both.spill_bytes, 0);
  const auto afterwards = take_counters();
  EXPECT_EQ(afterwards.instructions + afterwards.shared_bytes + afterwards.registers, 0);
}

TEST(Counters, ACallerWithAShorterStructGetsOnlyThatMuch) {
  attnlab_emulator_counters counters{.size = offsetof(attnlab_emulator_counters, registers),
                                     .registers = 77};
  const DeviceArray<float> data(96);
  take_counters();
  through_shared<float><<<3, 32>>>(data, 1, 1);
  attnlab_emulator_take_counters(&counters);
  EXPECT_EQ(counters.size, offsetof(attnlab_emulator_counters, registers));
  EXPECT_EQ(counters.barriers, 3);
  EXPECT_EQ(counters.registers, 77);
}

TEST(Counters, ACallerWithALongerStructKeepsItsOtherFields) {
  struct {
    attnlab_emulator_counters known;
    uint64_t appended = 77;
  } longer{{.size = sizeof longer, .shared_bytes = 77}};
  take_counters();
  attnlab_emulator_take_counters(&longer.known);
  EXPECT_EQ(longer.known.shared_bytes, 0);
  EXPECT_EQ(longer.appended, 77);
}

}  // namespace
