#include "emulator/instructions/warpgroup_product.h"

#include <cstring>

#include "emulator/instructions/float_formats.h"

namespace attnlab::emulator {
namespace {

/// A matrix in shared memory is tiled by "core matrices": 8 lines of 16 bytes, `width` bytes apart.
struct MatrixDescriptor {
  explicit MatrixDescriptor(uint64_t bits)
      : start(field(bits, 0)),
        leading(field(bits, 16)),
        stride(field(bits, 32)),
        width(std::array{16, 128, 64, 32}[bits >> 62]) {}

  static uint32_t field(uint64_t bits, int position) { return (bits >> position & 0x3FFF) << 4; }

  /// The offset of a row's first 16 bytes (`half` 0) or last 16 (`half` 1).
  uint32_t row_line(uint32_t row, uint32_t half) const {
    const uint32_t core = row / 8 * stride + half * (width == 16 ? leading : 16);
    return swizzled(start + core + row % 8 * width, width);
  }

  /// The offset of rows 8 * `group` ... 8 * `group` + 7 in column k of a transposed matrix.
  uint32_t column_line(uint32_t group, uint32_t k) const {
    const uint32_t across = width / 16;
    const uint32_t core = width == 16
                              ? group * stride + k / 8 * leading
                              : group % across * 16 + group / across * leading + k / 8 * stride;
    return swizzled(start + core + k % 8 * width, width);
  }

  uint32_t start, leading, stride, width;
};

template <class Format, class Bits>
ATTNLAB_VECTORIZED void widen_rows(const std::byte* __restrict bytes, float* __restrict values,
                                   uint32_t rows, float sign) {
  constexpr uint32_t run = 8 * ProductOperand::row_bytes / sizeof(Bits);
  for (uint32_t row = 0; row < rows; row += 8, bytes += run * sizeof(Bits), values += run) {
    Bits elements[run];
    std::memcpy(elements, bytes, sizeof elements);
    for (uint32_t index = 0; index < run; ++index) {
      values[index] = sign * Format::to_float(elements[index]);
    }
  }
}

/// 16 lanes of one accumulator register: four rows of D, with four lanes to each.
using HalfRow = float __attribute__((vector_size(64)));
constexpr uint32_t half_rows = 16;

/// spread[k][part] holds rows 4 * part ... 4 * part + 3 of A's column k, each repeated four times.
ATTNLAB_VECTORIZED void spread_rows(const float* a, uint32_t depth, HalfRow (*spread)[half_rows]) {
  for (uint32_t k = 0; k < depth; ++k) {
    for (uint32_t part = 0; part < half_rows; ++part) {
      const float* first = a + 4 * part * depth + k;
      const HalfRow rows = {first[0], first[depth], first[2 * depth], first[3 * depth]};
      spread[k][part] =
          __builtin_shufflevector(rows, rows, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3);
    }
  }
}

/// Adds the products for columns 0, 2, 4 and 6 of `b`. Register sums[i] has rows 8i to 8i + 7.
ATTNLAB_VECTORIZED void add_columns(const HalfRow (*a)[half_rows], const float* b, uint32_t depth,
                                    uint32_t* const* sums) {
  HalfRow products[half_rows] = {};
  for (uint32_t k = 0; k < depth; ++k) {
    const HalfRow four = {b[k], b[2 * depth + k], b[4 * depth + k], b[6 * depth + k]};
    const HalfRow columns =
        __builtin_shufflevector(four, four, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3);
#pragma GCC unroll 16
    for (uint32_t part = 0; part < half_rows; ++part) products[part] += a[k][part] * columns;
  }
#pragma GCC unroll 16
  for (uint32_t part = 0; part < half_rows; ++part) {
    uint32_t* lanes = sums[part / 2] + part % 2 * warp_size / 2;
    HalfRow sum;
    std::memcpy(&sum, lanes, sizeof sum);
    sum += products[part];
    std::memcpy(lanes, &sum, sizeof sum);
  }
}

}  // namespace

void ProductOperand::load(AsyncAccess& shared, uint64_t descriptor, bool transposed, uint32_t first,
                          uint32_t count) {
  const MatrixDescriptor matrix(descriptor);
  for (uint32_t group = first / 8; group < (first + count) / 8; ++group) {
    for (uint32_t line = 0; line < 16; ++line) {
      if (transposed) {
        const std::byte* column = shared.read(matrix.column_line(group, line));
        for (uint32_t row = 0; row < 8; ++row) {
          std::memcpy(&bytes[8 * group + row][2 * line], column + 2 * row, 2);
        }
      } else {
        const uint32_t row = 8 * group + line / 2, half = line % 2;
        std::memcpy(&bytes[row][16 * half], shared.read(matrix.row_line(row, half)), 16);
      }
    }
  }
}

void ProductOperand::load(Warp& warp, std::span<const Register> fragment, uint32_t first) {
  for (uint32_t index = 0; index < 4; ++index) {
    for (uint32_t row = 0; row < 8; ++row) {
      std::memcpy(&bytes[first + index % 2 * 8 + row][index / 2 * 16],
                  warp.row(fragment[index]) + 4 * row, 16);
    }
  }
}

uint32_t ProductOperand::widen(Type type, uint32_t rows, bool negated) {
  auto convert = widen_rows<TensorFloat, uint32_t>;
  if (type == Type::f16) convert = widen_rows<Half, uint16_t>;
  if (type == Type::bf16) convert = widen_rows<Bfloat, uint16_t>;
  if (type == Type::e4m3) convert = widen_rows<E4m3, uint8_t>;
  if (type == Type::e5m2) convert = widen_rows<E5m2, uint8_t>;
  convert(reinterpret_cast<const std::byte*>(bytes), values, rows, negated ? -1 : 1);
  return row_bytes / byte_size(type);
}

void accumulate_product(std::span<Warp> warps, std::span<const Register> d, Predicate kept,
                        const ProductOperand& a, const ProductOperand& b, uint32_t depth) {
  for (Warp& warp : warps) {
    for (const int lane : Lanes(~warp.where(kept))) {
      for (const Register place : d) warp.row(place)[lane] = 0;
    }
  }
  alignas(64) HalfRow spread[ProductOperand::max_depth][half_rows];
  spread_rows(a.values, depth, spread);
  for (size_t tile = 0; tile < d.size() / 4; ++tile) {
    for (size_t odd = 0; odd < 2; ++odd) {
      uint32_t* sums[8];
      for (size_t index = 0; index < 8; ++index) {
        sums[index] = warps[index / 2].row(d[4 * tile + index % 2 * 2 + odd]);
      }
      add_columns(spread, b.values + (8 * tile + odd) * depth, depth, sums);
    }
  }
}

}  // namespace attnlab::emulator
