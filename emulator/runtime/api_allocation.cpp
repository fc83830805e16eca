// Allocating and freeing.
#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {
namespace {

cudaError_t allocate(void** pointer, MemoryKind kind, size_t size) {
  return enter([&](Runtime& runtime) {
    output(pointer) = nullptr;
    runtime.forbid_in_capture("allocate");
    if (size != 0)
      *pointer = reinterpret_cast<void*>(runtime.memory.allocate(kind, size).address());
  });
}

/// Memory is freed even after a fault, so that a test that expects one leaks nothing.
cudaError_t release(void* pointer, MemoryKind kind) {
  return enter(
      [&](Runtime& runtime) {
        if (pointer == nullptr) return;
        runtime.forbid_in_capture("free memory");
        const auto address = reinterpret_cast<uint64_t>(pointer);
        const Allocation* allocation = runtime.memory.find(address, 0);
        require(allocation != nullptr && allocation->address() == address &&
                    kind == (allocation->kind() == MemoryKind::managed ? MemoryKind::device
                                                                       : allocation->kind()),
                "the pointer to free is not the start of a live allocation of that kind");
        runtime.memory.release(*allocation);
        runtime.errors.synchronize();
      },
      Errors::loud);
}

cudaMemoryType memory_type_of(const Allocation* allocation) {
  if (allocation == nullptr) return cudaMemoryTypeUnregistered;
  if (allocation->kind() == MemoryKind::managed) return cudaMemoryTypeManaged;
  return allocation->kind() == MemoryKind::device ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return allocate(devPtr, MemoryKind::device, size);
}
cudaError_t cudaMallocAsync(void** devPtr, size_t size, cudaStream_t) {
  return cudaMalloc(devPtr, size);
}
cudaError_t cudaMallocManaged(void** devPtr, size_t size, unsigned) {
  return allocate(devPtr, MemoryKind::managed, size);
}
cudaError_t cudaMallocHost(void** ptr, size_t size) {
  return allocate(ptr, MemoryKind::pinned, size);
}
cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned) {
  return cudaMallocHost(pHost, size);
}

cudaError_t cudaMallocPitch(void** devPtr, size_t* pitch, size_t width, size_t height) {
  size_t size = 0;
  const cudaError_t status = enter([&](Runtime&) {
    output(pitch) = align_up(width, 512);
    if (*pitch < width || __builtin_mul_overflow(*pitch, height, &size)) throw std::bad_alloc();
  });
  return status == cudaSuccess ? cudaMalloc(devPtr, size) : status;
}

cudaError_t cudaFree(void* devPtr) { return release(devPtr, MemoryKind::device); }
cudaError_t cudaFreeAsync(void* devPtr, cudaStream_t) { return cudaFree(devPtr); }
cudaError_t cudaFreeHost(void* ptr) { return release(ptr, MemoryKind::pinned); }

cudaError_t cudaHostRegister(void* ptr, size_t size, unsigned) {
  return enter([&](Runtime& runtime) {
    const auto address = reinterpret_cast<uint64_t>(ptr);
    require(ptr != nullptr && !GlobalMemory::is_device_address(address) &&
                runtime.memory.find(address, 1) == nullptr,
            "only ordinary host memory can be registered, and only once");
    runtime.memory.register_host(address, size);
  });
}

cudaError_t cudaHostUnregister(void* ptr) { return release(ptr, MemoryKind::registered); }

cudaError_t cudaHostGetDevicePointer(void** pDevice, void* pHost, unsigned) {
  return enter([&](Runtime& runtime) {
    require(memory_type_of(runtime.memory.find(reinterpret_cast<uint64_t>(pHost), 1)) ==
                cudaMemoryTypeHost,
            "the host memory is neither pinned nor registered");
    output(pDevice) = pHost;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  return enter([&](Runtime& runtime) {
    output(attributes) = {
        .type = memory_type_of(runtime.memory.find(reinterpret_cast<uint64_t>(ptr), 1))};
    if (attributes->type != cudaMemoryTypeUnregistered)
      attributes->devicePointer = const_cast<void*>(ptr);
    if (attributes->type != cudaMemoryTypeDevice) attributes->hostPointer = const_cast<void*>(ptr);
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return enter([&](Runtime& runtime) {
    if (free != nullptr) *free = runtime.memory.free_bytes();
    if (total != nullptr) *total = DeviceModel::memory_bytes;
  });
}

/// Managed memory never moves. CUDA 12 and 13 differ in the arguments, hence the other name.
cudaError_t prefetch_nothing() __asm__("cudaMemPrefetchAsync");
cudaError_t prefetch_nothing() { return cudaSuccess; }

}  // extern "C"

}  // namespace attnlab::emulator
