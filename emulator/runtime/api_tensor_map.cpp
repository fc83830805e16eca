// The one function of the driver that the emulator has, and the way to it through the runtime.
#include <cuda.h>

#include <cstring>

#include "emulator/machine/tensor_map.h"
#include "emulator/runtime/runtime.h"

namespace attnlab::emulator {
namespace {

static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

void require_emulated(bool condition, const std::string& feature) {
  if (!condition) throw ApiError(cudaErrorNotSupported, "the emulator has no " + feature);
}

uint64_t tensor_element_bytes(CUtensorMapDataType type) {
  // In the order of the enumeration, up to the types that a copy would round, flush or unpack.
  constexpr std::array<uint64_t, 10> sizes{1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  require_emulated(size_t(type) < sizes.size(), "tf32, flushed or packed elements");
  return sizes[type];
}

uint16_t swizzle_width(CUtensorMapSwizzle swizzle, uint64_t row_bytes) {
  require(swizzle <= CU_TENSOR_MAP_SWIZZLE_128B, "sm_90 has no such swizzle");
  const uint16_t width = 16 << swizzle;
  if (swizzle != CU_TENSOR_MAP_SWIZZLE_NONE) {
    require(row_bytes <= width, "a box's rows must not be wider than the swizzle");
    require_emulated(row_bytes == width, "boxes whose rows are narrower than the swizzle");
  }
  return width;
}

CUresult encode_tiled(CUtensorMap* encoded, CUtensorMapDataType type, cuuint32_t rank,
                      void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                      const cuuint32_t* box, const cuuint32_t* steps,
                      CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                      CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) try {
  require(encoded != nullptr && reinterpret_cast<uintptr_t>(encoded) % 64 == 0,
          "the map must be aligned to 64 bytes");
  require(rank >= 1 && rank <= TensorMap::max_rank, "the rank must be from 1 to 5");
  require_emulated(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE, "interleaved tensors");
  require_emulated(fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, "filling with NaN");
  TensorMap map{.address = reinterpret_cast<uintptr_t>(address),
                .strides = {tensor_element_bytes(type)},
                .rank = uint16_t(rank)};
  require(map.address % 16 == 0, "the tensor must be aligned to 16 bytes");
  for (uint32_t axis = 0; axis < rank; ++axis) {
    require(extents[axis] - 1 < uint64_t{1} << 32, "an extent must be from 1 to 2^32");
    require(box[axis] - 1 < 256, "a box's extent must be from 1 to 256");
    require_emulated(steps[axis] == 1, "element strides other than 1");
    map.extents[axis] = extents[axis];
    map.box[axis] = box[axis];
    if (axis == 0) continue;
    map.strides[axis] = strides[axis - 1];
    require(map.strides[axis] % 16 == 0 && map.strides[axis] < uint64_t{1} << 40,
            "a stride must be a multiple of 16 bytes, below 2^40");
  }
  const uint64_t row_bytes = box[0] * map.strides[0];
  require(row_bytes % 16 == 0, "a box's rows must be a multiple of 16 bytes");
  map.swizzle_bytes = swizzle_width(swizzle, row_bytes);
  *encoded = {};
  std::memcpy(encoded, &map, sizeof map);
  return CUDA_SUCCESS;
} catch (const ApiError& error) {
  // A driver's error is not the runtime's last error, so the reason can only be printed.
  enter([&](Runtime& runtime) {
    runtime.errors.print(std::string("cuTensorMapEncodeTiled: ") + error.what());
  });
  return error.code() == cudaErrorNotSupported ? CUDA_ERROR_NOT_SUPPORTED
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
