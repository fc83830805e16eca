// Included ahead of FlashAttention's flash_api.cpp, which then runs as it is, but takes tensors on
// the CPU and asks the emulator about the card. PyTorch's headers come first, so that the macros at
// the end change only that file.
#pragma once

#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <c10/core/CPUAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <cuda_runtime.h>
#include <torch/nn/functional.h>
#include <torch/python.h>

namespace at::cuda {

struct NoGuard {
  template <class Device>
  explicit NoGuard(Device) {}
};

struct DefaultStream {
  cudaStream_t stream() const { return nullptr; }
};

inline const cudaDeviceProp* emulated_properties() {
  static cudaDeviceProp properties;
  TORCH_CHECK(cudaGetDeviceProperties(&properties, 0) == cudaSuccess);
  return &properties;
}

/// From the moment that the library is loaded, every new tensor is one that kernels can reach.
inline struct ManagedAllocator : c10::Allocator {
  ManagedAllocator() { c10::SetCPUAllocator(this, /*priority=*/1); }

  c10::DataPtr allocate(size_t bytes) override {
    void* data = nullptr;
    TORCH_CHECK(bytes == 0 || cudaMallocManaged(&data, bytes) == cudaSuccess);
    return {data, data, [](void* freed) { cudaFree(freed); }, c10::kCPU};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
} managed_allocator;

}  // namespace at::cuda

// These two replace PyTorch's check of a call's result, which would look for a real card.
c10::cuda::CUDAErrorLogCapture::CUDAErrorLogCapture() noexcept = default;

void c10::cuda::c10_cuda_check_implementation(int32_t error, const char*, const char*, uint32_t,
                                              bool, CUDAErrorLogCapture*) {
  TORCH_CHECK(error == cudaSuccess, cudaGetErrorString(cudaError_t(error)));
}

#define CUDA CPU
#define kCUDA kCPU
#define is_cuda is_cpu
#define CUDAGuard NoGuard
#define getCurrentCUDAStream DefaultStream
#define getCurrentDeviceProperties emulated_properties
