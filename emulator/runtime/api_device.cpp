// The device's identity and limits.
#include <fmt/format.h>

#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {
namespace {

void check_device(int device) {
  if (device != 0) throw ApiError(cudaErrorInvalidDevice, "the emulator has only device 0");
}

cudaDeviceProp properties_of(const DeviceModel& model) {
  cudaDeviceProp device{};
  fmt::format_to_n(device.name, sizeof device.name - 1, "attnlab emulator (sm_{})",
                   model.architecture);
  device.major = model.architecture / 10;
  device.minor = model.architecture % 10;
  device.multiProcessorCount = model.processors;
  device.warpSize = warp_size;
  device.maxThreadsPerBlock = DeviceModel::threads_per_block;
  device.maxThreadsPerMultiProcessor = DeviceModel::threads_per_processor;
  device.maxBlocksPerMultiProcessor = DeviceModel::blocks_per_processor;
  device.regsPerBlock = device.regsPerMultiprocessor = DeviceModel::registers_per_processor;
  int axis = 0;
  for (const auto coordinate : {&Dim3::x, &Dim3::y, &Dim3::z}) {
    device.maxThreadsDim[axis] = int(DeviceModel::max_block.*coordinate);
    device.maxGridSize[axis++] = int(DeviceModel::max_grid.*coordinate);
  }
  device.sharedMemPerBlock = DeviceModel::shared_without_opt_in;
  device.sharedMemPerBlockOptin = model.shared_with_opt_in();
  device.sharedMemPerMultiprocessor = model.shared_per_processor;
  device.reservedSharedMemPerBlock = DeviceModel::reserved_shared;
  device.totalGlobalMem = model.memory_bytes;
  device.totalConstMem = 64 << 10;
  device.l2CacheSize = model.l2_bytes;
  device.unifiedAddressing = device.managedMemory = device.concurrentManagedAccess = 1;
  device.canMapHostMemory = device.hostRegisterSupported = device.memoryPoolsSupported = 1;
  return device;
}

/// What the emulator lacks, such as a clock rate, is 0.
uint64_t attribute_of(const cudaDeviceProp& device, cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
      return device.major;
    case cudaDevAttrComputeCapabilityMinor:
      return device.minor;
    case cudaDevAttrMultiProcessorCount:
      return device.multiProcessorCount;
    case cudaDevAttrWarpSize:
      return device.warpSize;
    case cudaDevAttrMaxThreadsPerBlock:
      return device.maxThreadsPerBlock;
    case cudaDevAttrMaxThreadsPerMultiProcessor:
      return device.maxThreadsPerMultiProcessor;
    case cudaDevAttrMaxBlocksPerMultiprocessor:
      return device.maxBlocksPerMultiProcessor;
    case cudaDevAttrMaxRegistersPerBlock:
      return device.regsPerBlock;
    case cudaDevAttrMaxRegistersPerMultiprocessor:
      return device.regsPerMultiprocessor;
    case cudaDevAttrMaxBlockDimX:
    case cudaDevAttrMaxBlockDimY:
    case cudaDevAttrMaxBlockDimZ:
      return device.maxThreadsDim[attribute - cudaDevAttrMaxBlockDimX];
    case cudaDevAttrMaxGridDimX:
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ:
      return device.maxGridSize[attribute - cudaDevAttrMaxGridDimX];
    case cudaDevAttrMaxSharedMemoryPerBlock:
      return device.sharedMemPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return device.sharedMemPerBlockOptin;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
      return device.sharedMemPerMultiprocessor;
    case cudaDevAttrReservedSharedMemoryPerBlock:
      return device.reservedSharedMemPerBlock;
    case cudaDevAttrTotalConstantMemory:
      return device.totalConstMem;
    case cudaDevAttrL2CacheSize:
      return device.l2CacheSize;
    case cudaDevAttrUnifiedAddressing:
    case cudaDevAttrManagedMemory:
    case cudaDevAttrConcurrentManagedAccess:
    case cudaDevAttrCanMapHostMemory:
    case cudaDevAttrHostRegisterSupported:
    case cudaDevAttrMemoryPoolsSupported:
      return 1;
    default:
      return 0;
  }
}

}  // namespace

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  return enter([&](Runtime&) { output(count) = 1; });
}

cudaError_t cudaGetDevice(int* device) {
  return enter([&](Runtime&) { output(device) = 0; });
}

cudaError_t cudaSetDevice(int device) {
  return enter([&](Runtime&) { check_device(device); });
}

cudaError_t cudaSetDeviceFlags(unsigned) { return cudaSuccess; }
cudaError_t cudaDeviceSetLimit(cudaLimit, size_t) { return cudaSuccess; }
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) { return cudaSuccess; }
cudaError_t cudaDeviceReset() { return cudaDeviceSynchronize(); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return enter([&](Runtime& runtime) {
    check_device(device);
    output(prop) = properties_of(runtime.configuration.device);
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return enter([&](Runtime& runtime) {
    check_device(device);
    output(value) = int(attribute_of(properties_of(runtime.configuration.device), attr));
  });
}

cudaError_t cudaRuntimeGetVersion(int* runtimeVersion) {
  return enter([&](Runtime&) { output(runtimeVersion) = CUDART_VERSION; });
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  return cudaRuntimeGetVersion(driverVersion);
}

}  // extern "C"

}  // namespace attnlab::emulator
