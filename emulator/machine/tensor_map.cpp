#include "emulator/machine/tensor_map.h"

#include "emulator/fault.h"

namespace attnlab::emulator {
namespace {

/// By their codes. Code 8 is f32 that reductions flush, as the emulator's do in any case.
constexpr std::array tensor_elements{Type::u8,  Type::u16, Type::u32, Type::s32,
                                     Type::u64, Type::s64, Type::f16, Type::f32,
                                     Type::f32, Type::f64, Type::bf16};

}  // namespace

Type TensorMap::element() const { return tensor_elements.at(element_code); }

void TensorMap::validate() const {
  require(rank() <= max_rank, "the rank must be from 1 to 5");
  require(address % 16 == 0, "the tensor must be aligned to 16 bytes");
  for (uint32_t axis = 0; axis < rank(); ++axis) {
    require(extents[axis] - 1 < uint64_t{1} << 32, "an extent must be from 1 to 2^32");
    require(box[axis] - 1 < 256, "a box's extent must be from 1 to 256");
    require(axis == 0 || (strides[axis - 1] % 16 == 0 && strides[axis - 1] < uint64_t{1} << 40),
            "a stride must be a multiple of 16 bytes, below 2^40");
    require_emulated(element_strides[axis] == 1, "element strides other than 1");
  }
  require_emulated(element_code < tensor_elements.size(), "tensor maps of tf32 or packed elements");
  require_emulated(interleave_code == 0, "interleaved tensors");
  require_emulated(fill_code == 0, "filling with NaN");
  const uint64_t row_bytes = box[0] * byte_size(element());
  require(row_bytes % 16 == 0, "a box's rows must be a multiple of 16 bytes");
  require(swizzle_code <= 3, "sm_90 has no such swizzle");
  if (swizzle_code == 0) return;
  require(row_bytes <= swizzle_bytes(), "a box's rows must not be wider than the swizzle");
  require_emulated(row_bytes == swizzle_bytes(), "boxes whose rows are narrower than the swizzle");
}

}  // namespace attnlab::emulator
