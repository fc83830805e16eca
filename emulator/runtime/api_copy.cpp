// Copies and fills, checked against the allocations and the stated direction.
#include <cstring>

#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {
namespace {

enum class Side { host, device, either };

std::byte* bytes_to_copy(Device& device, uint64_t address, size_t size, Side side) {
  const bool on_device = GlobalMemory::is_device_address(address);
  require(side != Side::host || !on_device,
          "a copy's direction says host memory, but the pointer is the device's");
  if (side == Side::device || on_device || address == 0 || device.kind_at(address))
    return device.bytes(address, size);
  return reinterpret_cast<std::byte*>(address);
}

struct Rows {
  const void* start;
  size_t pitch;

  uint64_t address(size_t row) const { return reinterpret_cast<uint64_t>(start) + row * pitch; }
};

struct CopyShape {
  size_t width, height;
  cudaMemcpyKind kind;
};

/// Without `stream` the copy is synchronous, and so reports a fault of an earlier launch.
cudaError_t copy_rows(Rows to, Rows from, CopyShape shape, std::optional<cudaStream_t> stream) {
  const auto side = [&](cudaMemcpyKind one_way) {
    if (shape.kind == cudaMemcpyDefault) return Side::either;
    return shape.kind == one_way || shape.kind == cudaMemcpyDeviceToDevice ? Side::device
                                                                           : Side::host;
  };
  const auto copy = [=, to_side = side(cudaMemcpyHostToDevice),
                     from_side = side(cudaMemcpyDeviceToHost)](Runtime& runtime) {
    for (size_t row = 0; row < shape.height && shape.width != 0; ++row) {
      std::memmove(bytes_to_copy(runtime.device, to.address(row), shape.width, to_side),
                   bytes_to_copy(runtime.device, from.address(row), shape.width, from_side),
                   shape.width);
    }
  };
  return enter_loudly([&](Runtime& runtime) {
    if (!stream) runtime.wait();
    require(shape.width <= to.pitch && shape.width <= from.pitch,
            "a copy's rows are wider than their pitch");
    runtime.submit(stream.value_or(nullptr), copy);
  });
}

cudaError_t copy_symbol(const void* symbol, size_t offset,
                        const std::function<cudaError_t(void*)>& copy) {
  uint64_t address = 0;
  const cudaError_t status = enter_loudly(
      [&](Runtime& runtime) { address = runtime.registry.variable(symbol).address(); });
  return status == cudaSuccess ? copy(reinterpret_cast<void*>(address + offset)) : status;
}

}  // namespace

extern "C" {

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind kind) {
  return cudaMemcpy2D(dst, count, src, count, count, 1, kind);
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(dst, count, src, count, count, 1, kind, stream);
}

cudaError_t cudaMemcpy2D(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width,
                         size_t height, cudaMemcpyKind kind) {
  return copy_rows({dst, dpitch}, {src, spitch}, {width, height, kind}, std::nullopt);
}

cudaError_t cudaMemcpy2DAsync(void* dst, size_t dpitch, const void* src, size_t spitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return copy_rows({dst, dpitch}, {src, spitch}, {width, height, kind}, stream);
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* src, size_t count, size_t offset,
                               cudaMemcpyKind kind) {
  return copy_symbol(symbol, offset, [&](void* to) { return cudaMemcpy(to, src, count, kind); });
}

cudaError_t cudaMemcpyFromSymbol(void* dst, const void* symbol, size_t count, size_t offset,
                                 cudaMemcpyKind kind) {
  return copy_symbol(symbol, offset,
                     [&](void* from) { return cudaMemcpy(dst, from, count, kind); });
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* src, size_t count,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_symbol(symbol, offset,
                     [&](void* to) { return cudaMemcpyAsync(to, src, count, kind, stream); });
}

cudaError_t cudaMemcpyFromSymbolAsync(void* dst, const void* symbol, size_t count, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_symbol(symbol, offset,
                     [&](void* from) { return cudaMemcpyAsync(dst, from, count, kind, stream); });
}

cudaError_t cudaGetSymbolAddress(void** devPtr, const void* symbol) {
  return enter([&](Runtime& runtime) {
    output(devPtr) = reinterpret_cast<void*>(runtime.registry.variable(symbol).address());
  });
}

cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
  return enter([&](Runtime& runtime) { output(size) = runtime.registry.variable(symbol).size(); });
}

cudaError_t cudaMemset(void* devPtr, int value, size_t count) {
  return cudaMemsetAsync(devPtr, value, count, nullptr);
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return cudaMemset2DAsync(devPtr, count, value, count, 1, stream);
}

cudaError_t cudaMemset2D(void* devPtr, size_t pitch, int value, size_t width, size_t height) {
  return cudaMemset2DAsync(devPtr, pitch, value, width, height, nullptr);
}

cudaError_t cudaMemset2DAsync(void* devPtr, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  const auto fill = [=](Runtime& runtime) {
    for (size_t row = 0; row < height && width != 0; ++row)
      runtime.device.fill(Rows{devPtr, pitch}.address(row), width, value);
  };
  return enter_loudly([&](Runtime& runtime) {
    require(width <= pitch, "a fill's rows are wider than their pitch");
    runtime.submit(stream, fill);
  });
}

}  // extern "C"

}  // namespace attnlab::emulator
