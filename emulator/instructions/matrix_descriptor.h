// Where an operand of `wgmma` lies in shared memory.
#pragma once

#include "emulator/machine/async_access.h"

namespace attnlab::emulator {

/// A matrix is tiled by "core matrices": 8 lines of 16 bytes, `width` bytes apart. Whatever the
/// type, a row has 32 bytes along k. A transposed matrix has the elements of a column side by side.
class MatrixDescriptor {
 public:
  MatrixDescriptor(uint64_t bits, bool transposed)
      : transposed_(transposed),
        start_(field(bits, 0)),
        leading_(field(bits, 16)),
        stride_(field(bits, 32)),
        width_(std::array{16, 128, 64, 32}[bits >> 62]),
        base_(uint32_t(bits >> 49 & 7) * 128) {}

  /// The addresses of the core with rows 8 * `group` to 8 * `group` + 7, and a `half` of k.
  std::array<uint32_t, 8> core(uint32_t group, uint32_t half) const {
    const uint32_t first = start_ - base_ + offset_of(group, half);
    std::array<uint32_t, 8> lines;
    for (uint32_t line = 0; line < 8; ++line)
      lines[line] = swizzled(first + line * width_, width_) + base_;
    return lines;
  }

 private:
  static uint32_t field(uint64_t bits, int position) { return (bits >> position & 0x3FFF) << 4; }

  uint32_t offset_of(uint32_t group, uint32_t half) const {
    if (width_ == 16) return group * stride_ + half * leading_;
    if (!transposed_) return group * stride_ + half * 16;
    const uint32_t across = width_ / 16;
    return group % across * 16 + group / across * leading_ + half * stride_;
  }

  bool transposed_;
  uint32_t start_, leading_, stride_, width_;
  uint32_t base_;  ///< where the swizzle's pattern begins, past a multiple of 1,024 bytes
};

}  // namespace attnlab::emulator
