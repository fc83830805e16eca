#pragma once

#include <array>
#include <cstdint>

#include "emulator/ptx/types.h"

namespace attnlab::emulator {

/// What the emulator keeps in the 128 opaque bytes of a `CUtensorMap`: an array in global memory,
/// and the box of it that one TMA copy moves. Axis 0 is the innermost. The codes are those of PTX's
/// `tensormap.replace`.
struct TensorMap {
  static constexpr uint32_t max_rank = 5;

  uint64_t address = 0;
  /// CUTLASS clears a bit of the second word, to work round a fault of some drivers.
  uint64_t unused = 0;
  std::array<uint64_t, max_rank> extents{};
  /// In bytes, from axis 1 on.
  std::array<uint64_t, max_rank - 1> strides{};
  std::array<uint32_t, max_rank> box{};
  std::array<uint8_t, max_rank> element_strides{1, 1, 1, 1, 1};
  uint8_t last_axis = 0;
  uint8_t element_code = 0, interleave_code = 0, swizzle_code = 0, fill_code = 0;

  uint32_t rank() const { return last_axis + 1; }
  Type element() const;
  /// The width of the rows that are swizzled; 16 for none.
  uint32_t swizzle_bytes() const { return 16 << swizzle_code; }

  /// Throws Refusal for what NVIDIA's driver refuses, and for what the emulator cannot copy.
  void validate() const;
};

}  // namespace attnlab::emulator
