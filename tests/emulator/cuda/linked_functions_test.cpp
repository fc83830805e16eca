// What a program written for many devices, the driver and cuBLAS finds on the emulator.
#include <cuda.h>
#include <gmock/gmock.h>

#include <array>

#include "tests/emulator/cuda/device_array.h"

#if __has_include(<cublas_v2.h>)
#include <cublasLt.h>
#include <cublas_v2.h>
#endif

namespace {

TEST(Driver, AgreesWithTheRuntimeAndHasNoVirtualMemory) {
  CUdevice device = -1;
  int value = -1;
  ASSERT_EQ(cuDeviceGet(&device, 0), CUDA_SUCCESS);
  cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device);
  EXPECT_EQ(value, 163 << 10);
  cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device);
  EXPECT_EQ(value, 0);
  EXPECT_EQ(cuDeviceGet(&device, 1), CUDA_ERROR_INVALID_DEVICE);
  EXPECT_EQ(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 1),
            CUDA_ERROR_INVALID_DEVICE);
  EXPECT_TRUE(collects(cudaSuccess));
}

TEST(Device, HasABusAndNoPeer) {
  std::array<char, 13> id{};
  int can_access = -1;
  cudaDeviceGetPCIBusId(id.data(), id.size(), 0);
  cudaDeviceCanAccessPeer(&can_access, 0, 0);
  EXPECT_TRUE(collects(cudaSuccess));
  EXPECT_STREQ(id.data(), "0000:00:00.0");
  EXPECT_EQ(can_access, 0);
  cudaDeviceGetPCIBusId(id.data(), id.size() - 1, 0);
  EXPECT_TRUE(collects(cudaErrorInvalidValue, "13 characters"));
  cudaDeviceCanAccessPeer(&can_access, 0, 1);
  EXPECT_TRUE(collects(cudaErrorInvalidDevice));
}

TEST(Unsupported, ARefusedUpdateLeavesTheGraphAsItWas) {
  const DeviceArray<char> byte(1);
  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);
  const auto graph_that_fills = [&](int value) {
    cudaGraph_t graph = nullptr;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaMemsetAsync(byte, value, 1, stream);
    cudaStreamEndCapture(stream, &graph);
    return graph;
  };
  cudaGraphExec_t instance = nullptr;
  cudaGraphInstantiate(&instance, graph_that_fills(1));
  cudaGraphExecUpdateResultInfo outcome{};
  cudaGraphExecUpdate(instance, graph_that_fills(2), &outcome);
  EXPECT_TRUE(collects(cudaErrorGraphExecUpdateFailure, "cudaGraphExecUpdate"));
  EXPECT_EQ(outcome.result, cudaGraphExecUpdateErrorNotSupported);
  cudaGraphLaunch(instance, stream);
  EXPECT_EQ(byte.read()[0], 1);
}

TEST(Unsupported, TheRuntimeAndTheDriverNameTheFunction) {
  EXPECT_EQ(cudaDeviceEnablePeerAccess(0, 0), cudaErrorNotSupported);
  EXPECT_TRUE(collects(cudaErrorNotSupported, "cudaDeviceEnablePeerAccess is not supported"));

  const char* text = nullptr;
  EXPECT_EQ(cuMemRelease(0), CUDA_ERROR_NOT_SUPPORTED);
  ASSERT_EQ(cuGetErrorString(CUDA_ERROR_NOT_SUPPORTED, &text), CUDA_SUCCESS);
  EXPECT_THAT(text, testing::HasSubstr("cuMemRelease is not supported"));
  EXPECT_TRUE(collects(cudaSuccess));
}

#if __has_include(<cublas_v2.h>)
TEST(Unsupported, CublasNamesTheFunction) {
  cublasHandle_t handle = nullptr;
  testing::internal::CaptureStderr();
  EXPECT_EQ(cublasCreate(&handle), CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(cublasLtDestroy(nullptr), CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::ContainsRegex("cublasCreate_v2 is not supported.*cublasLtDestroy is not"));
  EXPECT_THAT(cublasGetStatusString(CUBLAS_STATUS_NOT_SUPPORTED), testing::HasSubstr("cuBLAS"));
  EXPECT_TRUE(collects(cudaSuccess));
}
#endif

}  // namespace
