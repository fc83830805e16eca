// The device's identity and limits.
#include <fmt/format.h>

#include <cstring>

#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {
namespace {

void check_device(int device) {
  if (device != 0) throw ApiError(cudaErrorInvalidDevice, "the emulator has only device 0");
}

cudaDeviceProp properties_of(const Card& card) {
  cudaDeviceProp device{};
  fmt::format_to_n(device.name, sizeof device.name - 1, "attnlab emulator (sm_{})",
                   card.architecture);
  device.major = card.architecture / 10;
  device.minor = card.architecture % 10;
  device.multiProcessorCount = card.processors;
  device.warpSize = warp_size;
  device.maxThreadsPerBlock = Card::threads_per_block;
  device.maxThreadsPerMultiProcessor = card.threads_per_processor;
  device.maxBlocksPerMultiProcessor = card.blocks_per_processor;
  device.regsPerBlock = device.regsPerMultiprocessor = Card::registers_per_processor;
  int axis = 0;
  for (const auto coordinate : {&Dim3::x, &Dim3::y, &Dim3::z}) {
    device.maxThreadsDim[axis] = int(Card::max_block.*coordinate);
    device.maxGridSize[axis++] = int(Card::max_grid.*coordinate);
  }
  device.sharedMemPerBlock = Card::shared_without_opt_in;
  device.sharedMemPerBlockOptin = card.shared_with_opt_in();
  device.sharedMemPerMultiprocessor = card.shared_per_processor;
  device.reservedSharedMemPerBlock = card.reserved_shared();
  device.totalGlobalMem = card.memory_bytes;
  device.totalConstMem = 64 << 10;
  device.l2CacheSize = card.l2_bytes;
  device.unifiedAddressing = device.managedMemory = device.concurrentManagedAccess = 1;
  device.clusterLaunch = card.has_clusters() ? 1 : 0;
  device.canMapHostMemory = device.hostRegisterSupported = device.memoryPoolsSupported = 1;
  return device;
}

/// What the emulator lacks, such as a clock rate, is 0.
uint64_t attribute_of(const cudaDeviceProp& device, cudaDeviceAttr attribute) {
  const std::map<cudaDeviceAttr, uint64_t> known{
      {cudaDevAttrComputeCapabilityMajor, device.major},
      {cudaDevAttrComputeCapabilityMinor, device.minor},
      {cudaDevAttrMultiProcessorCount, device.multiProcessorCount},
      {cudaDevAttrWarpSize, device.warpSize},
      {cudaDevAttrMaxThreadsPerBlock, device.maxThreadsPerBlock},
      {cudaDevAttrMaxThreadsPerMultiProcessor, device.maxThreadsPerMultiProcessor},
      {cudaDevAttrMaxBlocksPerMultiprocessor, device.maxBlocksPerMultiProcessor},
      {cudaDevAttrMaxRegistersPerBlock, device.regsPerBlock},
      {cudaDevAttrMaxRegistersPerMultiprocessor, device.regsPerMultiprocessor},
      {cudaDevAttrMaxBlockDimX, device.maxThreadsDim[0]},
      {cudaDevAttrMaxBlockDimY, device.maxThreadsDim[1]},
      {cudaDevAttrMaxBlockDimZ, device.maxThreadsDim[2]},
      {cudaDevAttrMaxGridDimX, device.maxGridSize[0]},
      {cudaDevAttrMaxGridDimY, device.maxGridSize[1]},
      {cudaDevAttrMaxGridDimZ, device.maxGridSize[2]},
      {cudaDevAttrMaxSharedMemoryPerBlock, device.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, device.sharedMemPerBlockOptin},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, device.sharedMemPerMultiprocessor},
      {cudaDevAttrReservedSharedMemoryPerBlock, device.reservedSharedMemPerBlock},
      {cudaDevAttrTotalConstantMemory, device.totalConstMem},
      {cudaDevAttrClusterLaunch, device.clusterLaunch},
      {cudaDevAttrL2CacheSize, device.l2CacheSize},
      {cudaDevAttrUnifiedAddressing, device.unifiedAddressing},
      {cudaDevAttrManagedMemory, device.managedMemory},
      {cudaDevAttrConcurrentManagedAccess, device.concurrentManagedAccess},
      {cudaDevAttrCanMapHostMemory, device.canMapHostMemory},
      {cudaDevAttrHostRegisterSupported, device.hostRegisterSupported},
      {cudaDevAttrMemoryPoolsSupported, device.memoryPoolsSupported},
  };
  return known.contains(attribute) ? known.at(attribute) : 0;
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
    output(prop) = properties_of(runtime.device.card());
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return enter([&](Runtime& runtime) {
    check_device(device);
    output(value) = int(attribute_of(properties_of(runtime.device.card()), attr));
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* pciBusId, int len, int device) {
  return enter([&](Runtime& runtime) {
    check_device(device);
    const cudaDeviceProp properties = properties_of(runtime.device.card());
    const std::string id = fmt::format("{:04x}:{:02x}:{:02x}.0", properties.pciDomainID,
                                       properties.pciBusID, properties.pciDeviceID);
    require(len > int(id.size()), "the bus's id needs room for 13 characters");
    std::memcpy(&output(pciBusId), id.c_str(), id.size() + 1);
  });
}

/// A device is not its own peer.
cudaError_t cudaDeviceCanAccessPeer(int* canAccessPeer, int device, int peerDevice) {
  return enter([&](Runtime&) {
    check_device(device);
    check_device(peerDevice);
    output(canAccessPeer) = 0;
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
