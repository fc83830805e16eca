// One planted fault of each kind. Each kernel is its own clean twin when `planted` is false, and
// the line that must be blamed ends in a comment with the kernel's name.
#include <attnlab/emulator.h>
#include <cuda_pipeline.h>

#undef NDEBUG
#include <cassert>
#include <fstream>

#include "tests/emulator/cuda/device_array.h"

__device__ bool is_culprit(bool planted) { return planted && blockIdx.y == 1 && threadIdx.x == 37; }
__device__ bool in_guilty_block(bool planted) { return planted && blockIdx.y == 1; }

__device__ int* own_part(int* data) { return data + 64 * (2 * blockIdx.y + blockIdx.x); }

__global__ void global_overrun(int* data, bool planted) {
  data[threadIdx.x + (is_culprit(planted) ? 347 : 0)] = 1;  // global_overrun
}

__global__ void shared_overrun(int* data, bool planted) {
  data = own_part(data);
  __shared__ int first[64], second[64];
  first[threadIdx.x] = second[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  const int index = is_culprit(planted) ? 64 : 63 - threadIdx.x;
  data[threadIdx.x] = first[index] + second[3];  // shared_overrun
}

__global__ void local_overrun(int* data, bool planted) {
  int own[8];
  for (int index = 0; index < 8; ++index) own[index] = data[index];
  data[63] = own[threadIdx.x % 8 + (is_culprit(planted) ? 3 : 0)];  // local_overrun
}

__global__ void misaligned_vector(int* data, bool planted) {
  auto* vector = reinterpret_cast<int4*>(data + (is_culprit(planted) ? 2 : 4));
  *vector = *reinterpret_cast<int4*>(data + 16);  // misaligned_vector
}

__global__ void missing_syncwarp(int* data, bool planted) {
  data = own_part(data);
  __shared__ int staged[64];
  staged[threadIdx.x] = data[threadIdx.x];
  if (!in_guilty_block(planted)) __syncwarp();
  if (threadIdx.x == 37) data[37] = staged[36];  // missing_syncwarp
}

__global__ void missing_barrier(int* data, bool planted) {
  data = own_part(data);
  __shared__ int staged;
  if (threadIdx.x == 0) staged = data[0];
  if (!in_guilty_block(planted)) __syncthreads();
  if (threadIdx.x == 37) data[37] = staged;  // missing_barrier
}

__global__ void early_read(int* data, bool planted) {
  data = own_part(data);
  __shared__ int staged[64];
  __pipeline_memcpy_async(&staged[threadIdx.x], &data[threadIdx.x], sizeof(int));
  __pipeline_commit();
  if (!is_culprit(planted)) __pipeline_wait_prior(0);
  data[threadIdx.x] = staged[threadIdx.x] + 1;  // early_read
}

__global__ void skipped_barrier(int* data, bool planted) {
  if (!in_guilty_block(planted) || threadIdx.x >= 37) {
    __syncthreads();  // skipped_barrier
  }
  data[threadIdx.x] = 1;
}

__global__ void split_barrier(int* data, bool planted) {
  if (in_guilty_block(planted) && threadIdx.x >= 32) {
    data[0] = __syncthreads_count(1);
  } else {
    __syncthreads();  // split_barrier
  }
}

__global__ void crossed_barriers(int*, bool planted) {
  const int barrier = in_guilty_block(planted) && threadIdx.x >= 32 ? 1 : 2;
  asm volatile("bar.sync %0, 64;" ::"r"(barrier));  // crossed_barriers
}

__global__ void lonely_shuffle(int* data, bool planted) {
  if (threadIdx.x != 37 && threadIdx.x >= 32) {
    const unsigned members = in_guilty_block(planted) ? ~0U : ~0U ^ 1U << 5;
    asm volatile("shfl.sync.idx.b32 %0, 1, 0, 31, %1;"
                 : "=r"(data[0])
                 : "r"(members));  // lonely_shuffle
  }
  __syncwarp();
}

__global__ void endless_loop(int* data, bool planted) {
  volatile int* flag = &data[threadIdx.x];
  *flag = is_culprit(planted);
  // Enough work per turn that the default limit comes quickly.
  // clang-format off
  while (*flag) _Pragma("unroll") for (int step = 0; step < 200; ++step) asm volatile("nanosleep.u32 0;");  // endless_loop
  // clang-format on
}

__global__ void failing_assertion(int*, bool planted) {
  assert(!is_culprit(planted));  // failing_assertion
}

__global__ void aborting(int*, bool planted) {
  if (is_culprit(planted)) __trap();  // aborting
}

namespace {

struct Planted {
  const char* name;
  void (*kernel)(int*, bool);
  cudaError_t error;
  const char* kind;
  int thread;
};

void PrintTo(const Planted& planted, std::ostream* out) { *out << planted.name; }

std::string blamed_line(const std::string& name) {
  std::ifstream source(ATTNLAB_TEST_SOURCES "/faults_test.cu");
  int number = 1;
  for (std::string line; std::getline(source, line) && !line.ends_with("// " + name);) ++number;
  return "faults_test.cu:" + std::to_string(number);
}

class PlantedFault : public testing::TestWithParam<Planted> {
 protected:
  PlantedFault() { attnlab_emulator_print_faults(0); }
  ~PlantedFault() override { attnlab_emulator_print_faults(1); }

  void launch(void (*kernel)(int*, bool), bool planted) {
    kernel<<<dim3(2, 3), 64>>>(data, planted);
  }

  DeviceArray<int> data{std::vector<int>(6 * 64)};
};

TEST_P(PlantedFault, IsReportedWithItsPlaceAndItsTwinIsClean) {
  const Planted& fault = GetParam();
  launch(fault.kernel, true);
  EXPECT_TRUE(collects(fault.error, std::string(fault.kind) + " in " + fault.name +
                                        "(int*, bool), block (0,1,0), thread (" +
                                        std::to_string(fault.thread) + ",0,0), at "));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, blamed_line(fault.name) + ": ",
                      cudaGetErrorString(fault.error));
  launch(fault.kernel, false);
  EXPECT_TRUE(collects(cudaSuccess));
}

#define NAMED(kernel) #kernel, kernel
const Planted planted_faults[] = {
    {NAMED(global_overrun), cudaErrorIllegalAddress, "out-of-bounds access", 37},
    {NAMED(shared_overrun), cudaErrorIllegalAddress, "out-of-bounds access", 37},
    {NAMED(local_overrun), cudaErrorIllegalAddress, "out-of-bounds access", 37},
    {NAMED(misaligned_vector), cudaErrorMisalignedAddress, "misaligned access", 37},
    {NAMED(missing_syncwarp), cudaErrorLaunchFailure, "shared-memory race", 37},
    {NAMED(early_read), cudaErrorLaunchFailure, "copy in flight", 37},
    {NAMED(skipped_barrier), cudaErrorLaunchFailure, "divergent barrier", 37},
    {NAMED(split_barrier), cudaErrorLaunchFailure, "divergent barrier", 0},
    {NAMED(crossed_barriers), cudaErrorLaunchTimeout, "deadlock", 32},
    {NAMED(lonely_shuffle), cudaErrorLaunchTimeout, "deadlock", 32},
    {NAMED(endless_loop), cudaErrorLaunchTimeout, "instruction limit", 37},
    {NAMED(failing_assertion), cudaErrorAssert, "failed assertion", 37},
    {NAMED(aborting), cudaErrorLaunchFailure, "trap", 37},
};
INSTANTIATE_TEST_SUITE_P(Emulator, PlantedFault, testing::ValuesIn(planted_faults),
                         testing::PrintToStringParamName());

/// Either warp may come second and be blamed, so the report names both sides.
TEST_F(PlantedFault, ARaceBetweenWarpsNamesBothThreads) {
  launch(missing_barrier, true);
  EXPECT_TRUE(
      collects(cudaErrorLaunchFailure, "race in missing_barrier(int*, bool), block (0,1,0)"));
  for (const std::string& part : {std::string("thread (0,0,0)"), std::string("thread (37,0,0)"),
                                  blamed_line("missing_barrier")}) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, part, cudaGetErrorString(cudaErrorLaunchFailure));
  }
  launch(missing_barrier, false);
  EXPECT_TRUE(collects(cudaSuccess));
}

TEST_F(PlantedFault, HostFreedAndNullPointersAreRefused) {
  int on_host[64];
  int* freed = DeviceArray<int>(64);
  const DeviceArray<int> allocated_since(64);
  for (const auto& [pointer, cause] : {std::pair<int*, const char*>{on_host, "host pointer"},
                                       {freed, "freed memory"},
                                       {nullptr, "null pointer"}}) {
    global_overrun<<<1, 64>>>(pointer, false);
    EXPECT_TRUE(collects(cudaErrorIllegalAddress, cause));
  }
}

TEST_F(PlantedFault, SurfacesAtSynchronisationAndStaysUntilCollected) {
  launch(aborting, true);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  launch(global_overrun, false);
  int value = 0;
  EXPECT_EQ(cudaMemcpy(&value, data, sizeof value, cudaMemcpyDefault), cudaErrorLaunchFailure);
  EXPECT_EQ(cudaStreamSynchronize(nullptr), cudaErrorLaunchFailure);
  EXPECT_EQ(cudaPeekAtLastError(), cudaErrorLaunchFailure);
  EXPECT_EQ(cudaGetLastError(), cudaErrorLaunchFailure);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  EXPECT_EQ(data.read()[0], 0) << "a kernel ran after the fault";
}

TEST_F(PlantedFault, IsPrintedOnceAndFailsAProgramThatIgnoresIt) {
  const auto careless_program = [&] {
    attnlab_emulator_print_faults(1);
    launch(aborting, true);
    cudaDeviceSynchronize();
    cudaMemcpy(data, data, 4, cudaMemcpyDefault);
    std::exit(0);
  };
  EXPECT_EXIT(careless_program(), testing::ExitedWithCode(1),
              "^attnlab emulator: trap in aborting[^\n]*\n[^\n]*without collecting[^\n]*\n$");
}

TEST_F(PlantedFault, TheHostCannotFollowADevicePointer) {
  EXPECT_EXIT(*static_cast<volatile int*>(data) = 1, testing::KilledBySignal(SIGSEGV), "");
}

}  // namespace
