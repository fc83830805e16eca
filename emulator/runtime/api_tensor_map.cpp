// The one function of the driver that the emulator has, and the way to it through the runtime.
#include <cuda.h>

#include <algorithm>
#include <cstring>

#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {
namespace {

static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

uint64_t tensor_element_bytes(CUtensorMapDataType type) {
  // By CUtensorMapDataType. Its later types are those that a copy rounds, flushes or unpacks.
  constexpr std::array<uint64_t, 10> sizes{1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  require_emulated(size_t(type) < sizes.size(), "tf32, flushed or packed elements");
  return sizes[type];
}

CUresult encode_tiled(CUtensorMap* encoded, CUtensorMapDataType type, cuuint32_t rank,
                      void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                      const cuuint32_t* box, const cuuint32_t* element_strides,
                      CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                      CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) try {
  require(encoded != nullptr && reinterpret_cast<uintptr_t>(encoded) % 64 == 0,
          "the map must be aligned to 64 bytes");
  require_emulated(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE, "interleaved tensors");
  require_emulated(fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, "filling with NaN");
  const TensorMap map = encode_tensor_map(
      {.address = reinterpret_cast<uintptr_t>(address),
       .element_bytes = tensor_element_bytes(type),
       .extents = {extents, rank},
       .strides = {strides, std::max(rank, 1U) - 1},
       .box = {box, rank},
       .swizzle_bytes = swizzle <= CU_TENSOR_MAP_SWIZZLE_128B ? 16U << swizzle : 0});
  for (const cuuint32_t stride : std::span(element_strides, rank))
    require_emulated(stride == 1, "element strides other than 1");
  *encoded = {};
  std::memcpy(encoded, &map, sizeof map);
  return CUDA_SUCCESS;
} catch (const Refusal& refusal) {
  // A driver's error is not the runtime's last error, so the reason can only be printed.
  enter([&](Runtime& runtime) {
    runtime.errors.print(std::string("cuTensorMapEncodeTiled: ") + refusal.what());
  });
  return refusal.cause == Refusal::not_emulated ? CUDA_ERROR_NOT_SUPPORTED
                                                : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

extern "C" {

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* driverStatus) {
  return enter([&](Runtime&) {
    const bool found = std::strcmp(&output(symbol), "cuTensorMapEncodeTiled") == 0;
    output(funcPtr) = found ? reinterpret_cast<void*>(encode_tiled) : nullptr;
    if (driverStatus == nullptr) return;
    *driverStatus = found ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  });
}

cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** funcPtr, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* driverStatus) {
  return cudaGetDriverEntryPointByVersion(symbol, funcPtr, CUDART_VERSION, flags, driverStatus);
}

}  // extern "C"

}  // namespace attnlab::emulator
