// The build lets the compiler fuse multiplications and additions in this file alone.
#include "emulator/instructions/fragments.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <cstring>

#include "emulator/instructions/float_formats.h"

namespace attnlab::emulator {
namespace {

/// Eight lanes: two rows of A or of D. Copies by memcpy would be split into halves.
using Floats = float __attribute__((vector_size(32), aligned(4), may_alias));
using Words = uint32_t __attribute__((vector_size(32), aligned(4), may_alias));

/// Orders B's words by their index, then the column's parity, then the lane that sums the column.
void order_columns(const uint32_t* words, uint32_t* ordered) {
  const auto* given = reinterpret_cast<const Words*>(words);
  auto* result = reinterpret_cast<Words*>(ordered);
  const auto interleave = [](const Words& a, const Words& b, Words& low, Words& high) {
    low = __builtin_shufflevector(a, b, 0, 8, 1, 9, 4, 12, 5, 13);
    high = __builtin_shufflevector(a, b, 2, 10, 3, 11, 6, 14, 7, 15);
  };
  Words mixed[4];
  interleave(given[0], given[2], mixed[0], mixed[1]);
  interleave(given[1], given[3], mixed[2], mixed[3]);
  interleave(mixed[0], mixed[2], result[0], result[1]);
  interleave(mixed[1], mixed[3], result[2], result[3]);
}

template <class Format, int packed>
void widen_register(const uint32_t* __restrict words, PerLane<float>* __restrict slices) {
#pragma GCC unroll 4
  for (int lane = 0; lane < warp_size; ++lane) {
#pragma GCC unroll 4
    for (int element = 0; element < packed; ++element)
      slices[element][lane] = Format::to_float(words[lane] >> element * 32 / packed);
  }
}

/// A's slices for rows 8 to 15 begin here.
constexpr int lower_rows = 8;

template <auto widen, int packed, bool is_b>
void widen_registers(const Fragment& registers, int depth, WideFactor& factor) {
  for (int part = 0; part < depth; ++part) {
    PerLane<float>* slices = &factor.slices[part * packed];
    if constexpr (is_b) {
      alignas(32) uint32_t ordered[warp_size];
      order_columns(registers[part], ordered);
      widen(ordered, slices);
    } else {
      widen(registers[2 * part], slices);
      widen(registers[2 * part + 1], slices + lower_rows);
    }
  }
}

template <class Format, int packed, bool is_b>
ATTNLAB_VECTORIZED void widen_factor(const Fragment& registers, int depth, WideFactor& factor) {
  widen_registers<widen_register<Format, packed>, packed, is_b>(registers, depth, factor);
}

#ifdef __x86_64__
/// Compilers do not find the processor's own conversion, which is several times faster.
[[gnu::target("avx2,f16c")]] inline void widen_halves(const uint32_t* words,
                                                      PerLane<float>* slices) {
  const __m256i evens_first = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
#pragma GCC unroll 4
  for (int lane = 0; lane < warp_size; lane += 8) {
    const __m256i pairs = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(words + lane));
    const __m256i parted = _mm256_permute4x64_epi64(_mm256_shuffle_epi8(pairs, evens_first), 0xD8);
    _mm256_storeu_ps(&slices[0][lane], _mm256_cvtph_ps(_mm256_castsi256_si128(parted)));
    _mm256_storeu_ps(&slices[1][lane], _mm256_cvtph_ps(_mm256_extracti128_si256(parted, 1)));
  }
}

template <bool is_b>
[[gnu::target("avx2,f16c"), gnu::flatten]] void widen_half_factor(const Fragment& registers,
                                                                  int depth, WideFactor& factor) {
  widen_registers<widen_halves, 2, is_b>(registers, depth, factor);
}
#endif

template <bool is_b>
auto widening_of(Type type) {
#ifdef __x86_64__
  if (type == Type::f16 && __builtin_cpu_supports("avx2")) return widen_half_factor<is_b>;
#endif
  if (type == Type::f16) return widen_factor<Half, 2, is_b>;
  if (type == Type::bf16) return widen_factor<Bfloat, 2, is_b>;
  if (type == Type::e4m3) return widen_factor<E4m3, 4, is_b>;
  if (type == Type::e5m2) return widen_factor<E5m2, 4, is_b>;
  if (type == Type::s8) return widen_factor<SmallInteger<int8_t>, 4, is_b>;
  if (type == Type::u8) return widen_factor<SmallInteger<uint8_t>, 4, is_b>;
  return widen_factor<TensorFloat, 1, is_b>;
}

/// Each sum has a row's even columns, then its odd ones. So its factors need no shuffle.
ATTNLAB_VECTORIZED void multiply_add_floats(const WideFactor& a, const WideFactor& b, int slices,
                                            const Fragment& c, const Sums& d) {
  for (int half = 0; half < 2; ++half) {
    Floats sums[8] = {};
    for (int slice = 0; slice < slices; ++slice) {
      const float* rows = a.slices[half * lower_rows + slice].data();
      const auto* columns = reinterpret_cast<const Floats*>(b.slices[slice].data());
#pragma GCC unroll 4
      for (int word = 0; word < 4; ++word) {
#pragma GCC unroll 8
        for (int row = 0; row < 8; ++row) sums[row] += rows[4 * row + word] * columns[word];
      }
    }
    const auto* c_even = reinterpret_cast<const Floats*>(c[2 * half]);
    const auto* c_odd = reinterpret_cast<const Floats*>(c[2 * half + 1]);
    auto* d_even = reinterpret_cast<Floats*>(d[2 * half]);
    auto* d_odd = reinterpret_cast<Floats*>(d[2 * half + 1]);
#pragma GCC unroll 4
    for (int part = 0; part < 4; ++part) {
      const Floats upper = sums[2 * part], lower = sums[2 * part + 1];
      d_even[part] = c_even[part] + __builtin_shufflevector(upper, lower, 0, 1, 2, 3, 8, 9, 10, 11);
      d_odd[part] = c_odd[part] + __builtin_shufflevector(upper, lower, 4, 5, 6, 7, 12, 13, 14, 15);
    }
  }
}

ATTNLAB_VECTORIZED void add_to_halves(const uint32_t* even, const uint32_t* odd, const uint32_t* c,
                                      uint32_t* d) {
  PerLane<uint32_t> pairs;
  for (int lane = 0; lane < warp_size; ++lane) {
    pairs[lane] = pack_pair<Half>(bits_float(even[lane]) + Half::to_float(c[lane]),
                                  bits_float(odd[lane]) + Half::to_float(c[lane] >> 16));
  }
  std::memcpy(d, &pairs, sizeof pairs);
}

void add_to_integers(const uint32_t* sums, const uint32_t* c, uint32_t* d, bool saturates) {
  for (int lane = 0; lane < warp_size; ++lane) {
    const int64_t total = int32_t(c[lane]) + int64_t(bits_float(sums[lane]));
    d[lane] = uint32_t(saturates ? std::clamp<int64_t>(total, INT32_MIN, INT32_MAX) : total);
  }
}

}  // namespace

TileProduct::TileProduct(const ProductTypes& types, int depth)
    : types_(types),
      depth_(depth),
      slices_(depth * 32 / bit_width(types.a)),
      widen_a_(widening_of<false>(types.a)),
      widen_b_(widening_of<true>(types.b)) {}

void TileProduct::negate_a(WideFactor& a) const {
  for (int slice = 0; slice < slices_; ++slice) {
    for (const int rows : {0, lower_rows}) {
      for (float& value : a.slices[rows + slice]) value = -value;
    }
  }
}

void TileProduct::multiply_add(const WideFactor& a, const WideFactor& b, const Fragment& c,
                               const Sums& d) const {
  if (types_.d == Type::f32) return multiply_add_floats(a, b, slices_, c, d);
  static constexpr PerLane<uint32_t> zeros{};
  uint32_t sums[4][warp_size];
  multiply_add_floats(a, b, slices_, {zeros.data(), zeros.data(), zeros.data(), zeros.data()},
                      {sums[0], sums[1], sums[2], sums[3]});
  for (size_t index = 0; index < types_.accumulators(); ++index) {
    if (types_.d == Type::f16) {
      add_to_halves(sums[2 * index], sums[2 * index + 1], c[index], d[index]);
    } else {
      add_to_integers(sums[index], c[index], d[index], types_.saturates);
    }
  }
}

void transpose_matrix(uint32_t* matrix) {
  using Line = uint16_t __attribute__((vector_size(16)));
  Line lines[8];
  std::memcpy(lines, matrix, sizeof lines);
  // Three perfect shuffles of 64 elements swap the three bits of the row with those of the column.
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    Line mixed[8];
#pragma GCC unroll 4
    for (int row = 0; row < 4; ++row) {
      mixed[2 * row] =
          __builtin_shufflevector(lines[row], lines[row + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      mixed[2 * row + 1] =
          __builtin_shufflevector(lines[row], lines[row + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
    std::memcpy(lines, mixed, sizeof lines);
  }
  std::memcpy(matrix, lines, sizeof lines);
}

}  // namespace attnlab::emulator
