// Vectors of floats, and moves between them and memory. This folder is compiled once for each SIMD
// target, each time into a namespace of its own.
#pragma once

#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#if HWY_TARGET == HWY_AVX3
// Highway 1.0 has no target with bf16 dot products. Only dot_products.h uses them, and targets.cpp
// checks for them first.
#undef HWY_TARGET_STR
#define HWY_TARGET_STR HWY_TARGET_STR_AVX3 ",avx512bf16"
#endif

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats floats;
inline constexpr hn::RebindToSigned<Floats> integers;
inline constexpr hn::RebindToUnsigned<Floats> bits;
inline constexpr int64_t lanes = hn::MaxLanes(floats);
inline constexpr int registers = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 32 : 16;

HWY_INLINE Vector splat(float value) { return hn::Set(floats, value); }

/// Starts to bring an address into the second-level cache, which can wait for far more lines at
/// once than the first.
HWY_INLINE void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

template <class Stored>
HWY_INLINE Vector to_floats(Stored stored) {
  using Element = hn::TFromV<Stored>;
  if constexpr (std::is_same_v<Element, float>) {
    return stored;
  } else if constexpr (HWY_TARGET == HWY_SCALAR && std::is_same_v<Element, hwy::float16_t>) {
    // There Highway takes a float16's infinities and NaN for numbers from 2^16 on.
    const Vector number = hn::PromoteTo(floats, stored);
    const Vector special = hn::Or(number, hn::Inf(floats));
    return hn::IfThenElse(hn::Lt(hn::Abs(number), splat(0x1p16F)), number, special);
  } else {
    return hn::PromoteTo(floats, stored);
  }
}

template <class Element>
HWY_INLINE Vector load(const Element* from) {
  return to_floats(hn::LoadU(hn::Rebind<Element, Floats>(), from));
}

/// For a vector with several uses, for each of which the compiler would otherwise load it again.
HWY_INLINE Vector load_once(const float* from) {
  Vector values = load(from);
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm("" : "+v"(values.raw));
#endif
  return values;
}

/// e4m3fn.
enum class Fp8 : std::int8_t {};

/// load() reads an fp8's bits as a float16, which gives its value divided by this. The scales make
/// up for it (loaded_unit).
inline constexpr double fp8_load_divisor = 256;

HWY_INLINE Vector load(const Fp8* from) {
  const hn::Rebind<std::int16_t, Floats> halves;
  const auto codes =
      hn::LoadU(hn::Rebind<std::int8_t, Floats>(), reinterpret_cast<const std::int8_t*>(from));
  // Widening copies the sign into what becomes the exponent's highest bit.
  const auto half =
      hn::And(hn::ShiftLeft<7>(hn::PromoteTo(halves, codes)), hn::Set(halves, ~0x4000));
  return hn::PromoteTo(floats, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), half));
}

/// Lanes past `count` are 0.
template <class Element>
HWY_INLINE Vector load_up_to(const Element* from, int64_t count) {
  if (count >= lanes) return load(from);
  Element all[lanes] = {};
  std::memcpy(all, from, count * sizeof(Element));
  return load(all);
}

// Every store rounds to nearest even. Where Highway's conversion truncates, it gets values that are
// rounded already.

HWY_INLINE void store(Vector values, float* to) { hn::StoreU(values, floats, to); }

HWY_INLINE void store(Vector values, hwy::bfloat16_t* to) {
  const hn::Rebind<hwy::bfloat16_t, Floats> narrow;
  const auto raw = hn::BitCast(bits, values);
  const auto odd = hn::And(hn::ShiftRight<16>(raw), hn::Set(bits, 1));
  const Vector rounded = hn::BitCast(floats, raw + odd + hn::Set(bits, 0x7FFF));
  hn::StoreU(hn::DemoteTo(narrow, hn::IfThenElse(hn::IsNaN(values), values, rounded)), narrow, to);
}

HWY_INLINE void store(Vector values, hwy::float16_t* to) {
  const hn::Rebind<hwy::float16_t, Floats> narrow;
#if HWY_TARGET == HWY_SCALAR
  if (const float value = hn::GetLane(values); !(std::abs(value) < 65520)) {
    const std::uint16_t special = std::isnan(value) ? 0x7E00 : value < 0 ? 0xFC00 : 0x7C00;
    std::memcpy(to, &special, sizeof special);
    return;
  }
  // Adding 2^13 times a value's power of two pushes out the 13 bits that float16 lacks.
  const Vector power = hn::Max(hn::And(values, hn::Inf(floats)), splat(0x1p-14F));
  const Vector shifter = power * splat(0x1p13F);
  values = hn::CopySign(hn::Abs(values) + shifter - shifter, values);
#endif
  hn::StoreU(hn::DemoteTo(narrow, values), narrow, to);
}

/// Saturates at ±448.
HWY_INLINE void store(Vector values, Fp8* to) {
  const Vector magnitude = hn::Min(hn::Abs(values), splat(448));
  const Vector power = hn::Max(hn::And(magnitude, hn::Inf(floats)), splat(0x1p-6F));
  // Adding this leaves the magnitude in the lowest bits, in eighths of its power of two.
  const Vector shifter = power * splat(0x1p20F);
  const auto eighths = hn::BitCast(bits, magnitude + shifter) - hn::BitCast(bits, shifter);
  const auto exponent = hn::BitCast(bits, power) - hn::BitCast(bits, splat(0x1p-6F));
  const auto code = hn::IfThenElse(hn::RebindMask(bits, hn::IsNaN(values)), hn::Set(bits, 0x7F),
                                   hn::ShiftRight<20>(exponent) + eighths);
  const auto sign = hn::ShiftLeft<7>(hn::ShiftRight<31>(hn::BitCast(bits, values)));
  const hn::Rebind<std::uint8_t, Floats> narrow;
  hn::StoreU(hn::DemoteTo(narrow, hn::BitCast(integers, hn::Or(code, sign))), narrow,
             reinterpret_cast<std::uint8_t*>(to));
}

/// Stores the first `count` lanes, or all if there are fewer.
template <class Element>
HWY_INLINE void store_up_to(Vector values, int64_t count, Element* to) {
  if (count >= lanes) return store(values, to);
  Element all[lanes];
  store(values, all);
  std::memcpy(to, all, count * sizeof(Element));
}

/// to = from * factor, for 1, 2 or 4 floats.
template <int64_t count>
HWY_INLINE void multiply_few(const float* from, float factor, float* to) {
  const hn::CappedTag<float, count> few;
  for (int64_t i = 0; i < count; i += hn::MaxLanes(few))
    hn::StoreU(hn::LoadU(few, from + i) * hn::Set(few, factor), few, to + i);
}

/// In every four lanes: a0 b0 a1 b1, and a2 b2 a3 b3.
template <class V>
HWY_INLINE std::array<V, 2> interleave(V a, V b) {
  return {InterleaveLower(floats, a, b), InterleaveUpper(floats, a, b)};
}

/// Four floats from each of several places, which are `stride` apart.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_fours(Tag tag, const float* from, int64_t stride) {
  if constexpr (constexpr int64_t fours = hn::MaxLanes(Tag()) / 4; fours == 1) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return Combine(tag, load_fours(half, from + fours / 2 * stride, stride),
                   load_fours(half, from, stride));
  }
}

/// Transposes a square of lanes × lanes, whose lines are a stride apart. The loads move squares of
/// 4 × 4 into place, so that no shuffle crosses a group of four lanes, which is slow.
template <class Tag = Floats>
void transpose_square(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  if constexpr (const Tag tag; lanes == 1) {
    *to = *from;
  } else {
    HWY_UNROLL(4)
    for (int64_t first = 0; first < lanes; first += 4) {
      hn::Vec<Tag> lines[4];
      HWY_UNROLL(4)
      for (int64_t i = 0; i < 4; ++i)
        lines[i] = load_fours(tag, from + i * from_stride + first, 4 * from_stride);
      const std::array even = interleave(lines[0], lines[2]);
      const std::array odd = interleave(lines[1], lines[3]);
      HWY_UNROLL(4)
      for (int64_t i = 0; i < 4; ++i)
        store(interleave(even[i / 2], odd[i / 2])[i % 2], to + (first + i) * to_stride);
    }
  }
}

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
