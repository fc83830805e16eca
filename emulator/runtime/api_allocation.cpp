// Allocating and freeing.
#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {
namespace {

cudaError_t allocate(void** pointer, MemoryKind kind, size_t size) {
  return enter([&](Runtime& runtime) {
    output(pointer) = nullptr;
    runtime.forbid_in_capture("allocate");
    ++runtime.host_share.waits;
    if (size != 0) *pointer = reinterpret_cast<void*>(runtime.device.allocate(kind, size));
  });
}

/// Memory is freed even after a fault, so that a test that expects one leaks nothing.
cudaError_t release(void* pointer, MemoryKind kind) {
  return enter_loudly([&](Runtime& runtime) {
    if (pointer == nullptr) return;
    runtime.forbid_in_capture("free memory");
    runtime.device.release(kind, reinterpret_cast<uint64_t>(pointer));
    runtime.wait();
  });
}

cudaMemoryType memory_type_of(const Device& device, const void* pointer) {
  const std::optional<MemoryKind> kind = device.kind_at(reinterpret_cast<uint64_t>(pointer));
  if (!kind) return cudaMemoryTypeUnregistered;
  if (kind == MemoryKind::managed) return cudaMemoryTypeManaged;
  return kind == MemoryKind::device ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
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
  return enter([&](Runtime& runtime) { runtime.device.map_host(ptr, size); });
}

cudaError_t cudaHostUnregister(void* ptr) { return release(ptr, MemoryKind::registered); }

cudaError_t cudaHostGetDevicePointer(void** pDevice, void* pHost, unsigned) {
  return enter([&](Runtime& runtime) {
    require(memory_type_of(runtime.device, pHost) == cudaMemoryTypeHost,
            "the host memory is neither pinned nor registered");
    output(pDevice) = pHost;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  return enter([&](Runtime& runtime) {
    output(attributes) = {.type = memory_type_of(runtime.device, ptr)};
    if (attributes->type != cudaMemoryTypeUnregistered)
      attributes->devicePointer = const_cast<void*>(ptr);
    if (attributes->type != cudaMemoryTypeDevice) attributes->hostPointer = const_cast<void*>(ptr);
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return enter([&](Runtime& runtime) {
    if (free != nullptr) *free = runtime.device.free_bytes();
    if (total != nullptr) *total = Card::memory_bytes;
  });
}

/// Managed memory never moves. An assembler name fits both CUDA 12's and CUDA 13's declaration.
cudaError_t prefetch_nothing() __asm__("cudaMemPrefetchAsync");
cudaError_t prefetch_nothing() { return cudaSuccess; }

}  // extern "C"

}  // namespace attnlab::emulator
