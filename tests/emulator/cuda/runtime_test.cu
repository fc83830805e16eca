// The runtime's entry points: memory, streams, and the limits of a launch.
#include <attnlab/emulator.h>
#include <cudaTypedefs.h>

#include <functional>
#include <thread>

#include "tests/emulator/cuda/device_array.h"

namespace {

__global__ void increment(int* values, size_t stride = 1) { ++values[threadIdx.x * stride]; }
__global__ void __launch_bounds__(64) bounded() {}
__global__ void sample_texture(cudaTextureObject_t texture, float* out) {
  *out = tex1Dfetch<float>(texture, 0);
}

__global__ void with_static_shared(int* out) {
  __shared__ int staged[256];
  staged[threadIdx.x] = 1;
  __syncthreads();
  *out = staged[0];
}

/// All 100 values are live at once.
__global__ void register_hungry(volatile int* values) {
  int held[100];
#pragma unroll
  for (int index = 0; index < 100; ++index) held[index] = values[index];
#pragma unroll
  for (int index = 0; index < 100; ++index) values[index] = held[99 - index];
}

class Runtime : public testing::Test {
 protected:
  Runtime() { attnlab_emulator_print_faults(0); }
  ~Runtime() override {
    EXPECT_TRUE(collects(cudaSuccess));
    attnlab_emulator_print_faults(1);
  }

  DeviceArray<int> data{std::vector<int>(100)};
};

TEST_F(Runtime, PresentsOneDevice) {
  int count = 0, opt_in = 0;
  cudaDeviceProp properties{};
  cudaGetDeviceCount(&count);
  cudaGetDeviceProperties(&properties, 0);
  cudaDeviceGetAttribute(&opt_in, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
  EXPECT_EQ(count, 1);
  EXPECT_STREQ(properties.name, "attnlab emulator (sm_80)");
  EXPECT_EQ(opt_in, 163 << 10);
  cudaSetDevice(1);
  EXPECT_TRUE(collects(cudaErrorInvalidDevice));
}

TEST_F(Runtime, FreshMemoryIsPoisonedAndOffsetsPassFourGibibytes) {
  constexpr size_t stride = size_t{1} << 30;
  size_t before = 0, after = 0, total = 0;
  cudaMemGetInfo(&before, &total);
  const DeviceArray<int> sparse(2 * stride + 1);
  cudaMemGetInfo(&after, &total);
  EXPECT_EQ(before - after, 8 * stride + 4);
  increment<<<1, 3>>>(sparse, stride);
  int last[2] = {};
  cudaMemcpy(last, sparse + 2 * stride - 1, sizeof last, cudaMemcpyDeviceToHost);
  EXPECT_EQ(last[0], -1);
  EXPECT_EQ(last[1], 0);

  void* too_much = nullptr;
  cudaMalloc(&too_much, total);
  EXPECT_TRUE(collects(cudaErrorMemoryAllocation));
}

TEST_F(Runtime, KernelsReachPinnedManagedAndRegisteredMemory) {
  int *pinned = nullptr, *managed = nullptr, registered = 0;
  cudaMallocHost(&pinned, sizeof(int));
  cudaMallocManaged(&managed, sizeof(int));
  cudaHostRegister(&registered, sizeof(int), cudaHostRegisterMapped);
  for (int* value : {pinned, managed, &registered}) {
    *value = 6;
    increment<<<1, 1>>>(value);
    cudaDeviceSynchronize();
    EXPECT_EQ(*value, 7);
  }
  cudaPointerAttributes attributes{};
  cudaPointerGetAttributes(&attributes, managed);
  EXPECT_EQ(attributes.type, cudaMemoryTypeManaged);
  cudaFreeHost(pinned);
  cudaFree(managed);
  cudaHostUnregister(&registered);
}

TEST_F(Runtime, CopiesAndFillsRectangles) {
  const DeviceArray<char> image(std::vector<char>(12, '.'));
  cudaMemcpy2D(image + 1, 4, "ab_cd", 3, 2, 2, cudaMemcpyHostToDevice);
  cudaMemset2D(image + 3, 4, '|', 1, 3);
  cudaMemcpy(image + 8, image + 5, 2, cudaMemcpyDeviceToDevice);
  EXPECT_EQ(std::string(image.read().data(), 12), ".ab|.cd|cd.|");
}

TEST_F(Runtime, RefusesBadCopiesFillsAndFrees) {
  int on_host[101];
  cudaMemcpy(on_host, data, sizeof on_host, cudaMemcpyDeviceToHost);
  EXPECT_TRUE(collects(cudaErrorInvalidValue, "404 bytes at offset 0 of an allocation of 400"));
  cudaMemcpy(on_host, data, 4, cudaMemcpyHostToDevice);
  EXPECT_TRUE(collects(cudaErrorInvalidValue));
  cudaMemset(on_host, 0, 4);
  EXPECT_TRUE(collects(cudaErrorInvalidValue, "host pointer"));
  cudaMemcpyToSymbol(on_host, on_host, 4);
  EXPECT_TRUE(collects(cudaErrorInvalidSymbol));
  cudaFree(data + 1);
  EXPECT_TRUE(collects(cudaErrorInvalidValue, "not the start"));
}

TEST_F(Runtime, StreamsAndEventsWorkAndCarryNoTime) {
  cudaStream_t stream = nullptr;
  cudaEvent_t event = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaEventCreate(&event);
  int *value = nullptr, result = 0;
  cudaMallocAsync(&value, sizeof(int), stream);
  cudaMemsetAsync(value, 1, sizeof(int), stream);
  const cudaLaunchConfig_t config{.gridDim = 1, .blockDim = 1, .stream = stream};
  cudaLaunchKernelEx(&config, increment, value, size_t{1});
  cudaMemcpyAsync(&result, value, sizeof result, cudaMemcpyDeviceToHost, stream);
  cudaFreeAsync(value, stream);
  cudaEventRecord(event, stream);
  EXPECT_EQ(cudaEventSynchronize(event), cudaSuccess);
  EXPECT_EQ(result, 0x01010102);
  float milliseconds = 1;
  cudaEventElapsedTime(&milliseconds, event, event);
  EXPECT_EQ(milliseconds, 0);
  cudaEventDestroy(event);
  cudaStreamDestroy(stream);
  EXPECT_TRUE(collects(cudaSuccess));

  increment<<<1, 1, 0, stream>>>(data);
  EXPECT_TRUE(collects(cudaErrorInvalidResourceHandle));
}

TEST_F(Runtime, HostThreadsMayLaunchAtOnce) {
  const auto launch_many = [&] {
    for (int turn = 0; turn < 200; ++turn) increment<<<1, 100>>>(data);
  };
  std::thread other(launch_many);
  launch_many();
  other.join();
  EXPECT_EQ(data.read(), std::vector<int>(100, 400));
}

TEST_F(Runtime, AGraphDoesItsCapturedWorkAtEachLaunchAndNotBefore) {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMemcpyAsync(data + 1, data, sizeof(int), cudaMemcpyDefault, stream);
  increment<<<1, 1, 0, stream>>>(data);
  cudaMemsetAsync(data + 2, 0xFF, sizeof(int), stream);
  cudaStreamEndCapture(stream, &graph);
  EXPECT_EQ(data.read(), std::vector<int>(100));

  cudaGraphInstantiate(&runnable, graph);
  cudaGraphDestroy(graph);
  for (int launch = 0; launch < 3; ++launch) cudaGraphLaunch(runnable, stream);
  std::vector<int> expected{3, 2, -1};
  expected.resize(100);
  EXPECT_EQ(data.read(), expected);
  cudaGraphExecDestroy(runnable);
  cudaGraphLaunch(runnable, stream);
  EXPECT_TRUE(collects(cudaErrorInvalidValue, "the graph does not exist"));
  cudaStreamDestroy(stream);
}

TEST_F(Runtime, AGraphKeepsTheSharedMemoryOptInOfItsCapture) {
  const auto opt_in = [](int bytes) {
    cudaFuncSetAttribute(bounded, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  };
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  cudaStreamCreate(&stream);
  opt_in(100 << 10);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  bounded<<<1, 1, 100 << 10, stream>>>();
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&runnable, graph);
  opt_in(0);
  EXPECT_EQ(cudaGraphLaunch(runnable, stream), cudaSuccess);
  cudaGraphExecDestroy(runnable);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

TEST_F(Runtime, WhatAGraphCannotHoldBreaksItsCapture) {
  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);
  void* memory = nullptr;
  const std::function<void()> mistakes[] = {
      [&] { cudaMalloc(&memory, 4); }, [&] { cudaFree(data); },
      [&] { cudaStreamSynchronize(stream); },
      [&] { cudaMemcpy(data + 1, data, sizeof(int), cudaMemcpyDefault); },
      [&] { increment<<<1, 1>>>(data); }};
  for (const auto& mistake : mistakes) {
    cudaGraph_t graph = nullptr;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    mistake();
    EXPECT_EQ(cudaGetLastError(), cudaErrorStreamCaptureUnsupported);
    cudaStreamEndCapture(stream, &graph);
    EXPECT_TRUE(collects(cudaErrorStreamCaptureInvalidated));
  }
  cudaStreamDestroy(stream);
}

TEST_F(Runtime, ATensorMapKeepsToTheDriversLimits) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
  ASSERT_NE(function, nullptr);
  struct MapArguments {
    int offset = 0;
    cuuint64_t rows = 1, stride = 128;
    cuuint32_t box_columns = 64, box_rows = 1;
  };
  const auto encode = [&](const MapArguments& given) {
    CUtensorMap map;
    const cuuint64_t extents[] = {64, given.rows};
    const cuuint32_t box[] = {given.box_columns, given.box_rows}, element_strides[] = {1, 1};
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function)(
        &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, data + given.offset, extents, &given.stride, box,
        element_strides, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
        CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  };
  EXPECT_EQ(encode({.offset = 4, .rows = 1ULL << 32, .stride = (1ULL << 40) - 16, .box_rows = 256}),
            CUDA_SUCCESS);
  for (const MapArguments& given :
       {MapArguments{.offset = 2}, MapArguments{.rows = 0}, MapArguments{.rows = (1ULL << 32) + 1},
        MapArguments{.stride = 136}, MapArguments{.stride = 1ULL << 40},
        MapArguments{.box_columns = 60}, MapArguments{.box_columns = 128},
        MapArguments{.box_rows = 257}}) {
    EXPECT_EQ(encode(given), CUDA_ERROR_INVALID_VALUE);
  }
}

TEST_F(Runtime, EnforcesTheLimitsOfGridsAndBlocks) {
  for (const auto& [grid, block] :
       {std::pair<dim3, dim3>{0, 1}, {{1, 65536}, 1}, {1, {33, 32}}, {1, {1, 1, 65}}}) {
    increment<<<grid, block>>>(data);
    EXPECT_TRUE(collects(cudaErrorInvalidConfiguration, "cannot launch"));
  }
  bounded<<<1, 65>>>();
  EXPECT_TRUE(collects(cudaErrorInvalidValue, "launch bounds say 64"));

  cudaFuncAttributes attributes{};
  cudaFuncGetAttributes(&attributes, register_hungry);
  ASSERT_GT(attributes.numRegs, 100);
  ASSERT_LE(attributes.numRegs, 128);
  EXPECT_EQ(attributes.maxThreadsPerBlock, 512);
  register_hungry<<<1, 513>>>(data);
  EXPECT_TRUE(collects(cudaErrorLaunchOutOfResources, "registers each"));
  register_hungry<<<1, 512>>>(data);
}

TEST_F(Runtime, SharedMemoryPast48KibibytesNeedsTheOptIn) {
  constexpr int own = 1 << 10, plain = (48 << 10) - own, most = (163 << 10) - own;
  with_static_shared<<<1, 32, plain>>>(data);
  EXPECT_TRUE(collects(cudaSuccess));
  with_static_shared<<<1, 32, plain + 1>>>(data);
  EXPECT_TRUE(collects(cudaErrorInvalidValue, "cudaFuncSetAttribute"));
  cudaFuncSetAttribute(with_static_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, most + 1);
  EXPECT_TRUE(collects(cudaErrorInvalidValue, "up to 165888 bytes"));
  cudaFuncSetAttribute(with_static_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
  with_static_shared<<<1, 32, most>>>(data);
}

TEST_F(Runtime, OccupancyIsSetByTheScarcestResource) {
  const auto blocks = [](auto kernel, int threads, size_t shared) {
    int count = -1;
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel, threads, shared);
    return count;
  };
  EXPECT_EQ(blocks(increment, 32, 0), 32);
  EXPECT_EQ(blocks(increment, 256, 0), 8);
  EXPECT_EQ(blocks(increment, 32, 40 << 10), 4);
  EXPECT_EQ(blocks(register_hungry, 128, 0), 4);
}

TEST_F(Runtime, AnUnsupportedInstructionFailsTheLaunchByName) {
  sample_texture<<<1, 1>>>(0, nullptr);
  EXPECT_TRUE(collects(cudaErrorInvalidPtx, "tex.1d.v4.f32.s32: unknown instruction"));
}

}  // namespace
