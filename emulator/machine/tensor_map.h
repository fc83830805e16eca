#pragma once

#include <array>
#include <cstdint>

namespace attnlab::emulator {

/// What the emulator keeps in the 128 opaque bytes of a `CUtensorMap`. Axis 0 is the innermost.
struct TensorMap {
  static constexpr uint32_t max_rank = 5;
  static constexpr uint64_t valid_mark = 0x70614D726F736E54;

  uint64_t mark = valid_mark;
  /// CUTLASS clears a bit of the second word, to work round a fault of some drivers.
  uint64_t unused = 0;
  uint64_t address = 0;
  std::array<uint64_t, max_rank> extents{};
  /// In bytes; the first is an element's size.
  std::array<uint64_t, max_rank> strides{};
  std::array<uint16_t, max_rank> box{};
  uint16_t rank = 0;
  /// The width of the rows that are swizzled; 16 for none.
  uint16_t swizzle_bytes = 16;
};

}  // namespace attnlab::emulator
