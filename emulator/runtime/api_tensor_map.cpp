// The driver's function for tensor maps, and the way to it through the runtime.
#include <cuda.h>

#include <algorithm>
#include <cstring>

#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {
namespace {

static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

/// The driver and PTX number three of the types differently.
uint8_t element_code_of(CUtensorMapDataType type) {
  if (type == CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ) return 8;
  if (type == CU_TENSOR_MAP_DATA_TYPE_FLOAT64) return 9;
  return type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 ? 10 : type;
}

CUresult encode_tiled(CUtensorMap* encoded, CUtensorMapDataType type, cuuint32_t rank,
                      void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                      const cuuint32_t* box, const cuuint32_t* element_strides,
                      CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                      CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) try {
  require(encoded != nullptr && reinterpret_cast<uintptr_t>(encoded) % 64 == 0,
          "the map must be aligned to 64 bytes");
  require(rank >= 1 && rank <= TensorMap::max_rank, "the rank must be from 1 to 5");
  TensorMap map{.address = reinterpret_cast<uintptr_t>(address),
                .last_axis = uint8_t(rank - 1),
                .element_code = element_code_of(type),
                .interleave_code = uint8_t(interleave),
                .swizzle_code = uint8_t(swizzle),
                .fill_code = uint8_t(fill)};
  std::copy_n(extents, rank, map.extents.begin());
  std::copy_n(strides, rank - 1, map.strides.begin());
  std::copy_n(box, rank, map.box.begin());
  std::copy_n(element_strides, rank, map.element_strides.begin());
  map.validate();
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
