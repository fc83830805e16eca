#include "emulator/instructions/warpgroup_product.h"

#include <cstring>

namespace attnlab::emulator {
namespace {

/// A matrix in shared memory is tiled by "core matrices": 8 lines of 16 bytes, `width` bytes apart.
struct MatrixDescriptor {
  explicit MatrixDescriptor(uint64_t bits)
      : start(field(bits, 0)),
        leading(field(bits, 16)),
        stride(field(bits, 32)),
        width(std::array{16, 128, 64, 32}[bits >> 62]),
        base(uint32_t(bits >> 49 & 7) * 128) {}

  static uint32_t field(uint64_t bits, int position) { return (bits >> position & 0x3FFF) << 4; }

  /// The offset of a row's first 16 bytes (`half` 0) or last 16 (`half` 1).
  uint32_t row_line(uint32_t row, uint32_t half) const {
    const uint32_t core = row / 8 * stride + half * (width == 16 ? leading : 16);
    return swizzled(start - base + core + row % 8 * width, width) + base;
  }

  /// The offset of rows 8 * `group` ... 8 * `group` + 7 in column k of a transposed matrix.
  uint32_t column_line(uint32_t group, uint32_t k) const {
    const uint32_t across = width / 16;
    const uint32_t core = width == 16
                              ? group * stride + k / 8 * leading
                              : group % across * 16 + group / across * leading + k / 8 * stride;
    return swizzled(start - base + core + k % 8 * width, width) + base;
  }

  uint32_t start, leading, stride, width;
  uint32_t base;  ///< where the swizzle's pattern begins, past a multiple of 1,024 bytes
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

/// A warp's four registers of floats for 8 columns.
using TileSums = std::array<PerLane<uint32_t>, 4>;

void add_converted(Warp& warp, const ProductTypes& types, std::span<const Register> registers,
                   const TileSums& sums) {
  for (size_t part = 0; part < registers.size(); ++part) {
    uint32_t* row = warp.row(registers[part]);
    for (int lane = 0; lane < warp_size; ++lane) {
      const auto half = [&](size_t odd) {
        return Half::to_float(row[lane] >> 16 * odd) + bits_float(sums[2 * part + odd][lane]);
      };
      row[lane] = types.d == Type::f16
                      ? pack_pair<Half>(half(0), half(1))
                      : add_exact_sum(row[lane], bits_float(sums[part][lane]), types.saturates);
    }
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
  const auto convert = for_factor(
      type, []<class Format, class Bits>(Format, Bits) { return &widen_rows<Format, Bits>; });
  convert(reinterpret_cast<const std::byte*>(bytes), values, rows, negated ? -1 : 1);
  return row_bytes / byte_size(type);
}

void accumulate_product(std::span<Warp> warps, const ProductTypes& types,
                        std::span<const Register> d, Predicate kept, const ProductOperand& a,
                        const ProductOperand& b, uint32_t depth) {
  for (Warp& warp : warps) {
    for (const int lane : Lanes(~warp.where(kept))) {
      for (const Register place : d) warp.row(place)[lane] = 0;
    }
  }
  alignas(64) HalfRow spread[ProductOperand::max_depth][half_rows];
  spread_rows(a.values, depth, spread);
  const size_t per_tile = types.d == Type::f16 ? 2 : 4;
  for (size_t tile = 0; tile < d.size() / per_tile; ++tile) {
    const std::span<const Register> registers = d.subspan(tile * per_tile, per_tile);
    // Floats are summed in place. Other types go by way of these.
    std::array<TileSums, 4> apart;
    if (types.d != Type::f32) apart = {};
    for (size_t odd = 0; odd < 2; ++odd) {
      uint32_t* sums[8];
      for (size_t index = 0; index < 8; ++index) {
        const size_t part = index % 2 * 2 + odd;
        sums[index] = types.d == Type::f32 ? warps[index / 2].row(registers[part])
                                           : apart[index / 2][part].data();
      }
      add_columns(spread, b.values + (8 * tile + odd) * depth, depth, sums);
    }
    for (size_t index = 0; index < 4 && types.d != Type::f32; ++index)
      add_converted(warps[index], types, registers, apart[index]);
  }
}

}  // namespace attnlab::emulator
