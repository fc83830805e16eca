// The types that `mma` and `wgmma` multiply and sum.
#pragma once

#include <algorithm>

#include "emulator/decode/decoder.h"
#include "emulator/instructions/float_formats.h"

namespace attnlab::emulator {

struct ProductTypes {
  Type d, a, b;
  /// An integer sum stops at the ends of its range, and does not wrap.
  bool saturates = false;
};

inline ProductTypes take_product_types(Decoder& decoder) {
  constexpr TypeSet fp8{Type::e4m3, Type::e5m2}, bytes{Type::s8, Type::u8};
  const Type d = decoder.take_type({Type::f32, Type::f16, Type::s32});
  if (d == Type::s32)
    return {d, decoder.take_type(bytes), decoder.take_type(bytes), decoder.take("satfinite")};
  const Type a = decoder.take_type(
      fp8 | (d == Type::f16 ? TypeSet{Type::f16} : TypeSet{Type::f16, Type::bf16, Type::tf32}));
  return {d, a, decoder.take_type(fp8.has(a) ? fp8 : TypeSet{a})};
}

/// Calls `choose` with a factor's format, and a zero of an integer type of its size.
template <class Choose>
auto for_factor(Type type, Choose choose) {
  if (type == Type::f16) return choose(Half{}, uint16_t{});
  if (type == Type::bf16) return choose(Bfloat{}, uint16_t{});
  if (type == Type::e4m3) return choose(E4m3{}, uint8_t{});
  if (type == Type::e5m2) return choose(E5m2{}, uint8_t{});
  if (type == Type::s8) return choose(SmallInteger<int8_t>{}, uint8_t{});
  if (type == Type::u8) return choose(SmallInteger<uint8_t>{}, uint8_t{});
  return choose(TensorFloat{}, uint32_t{});
}

inline uint32_t add_exact_sum(uint32_t accumulator, float sum, bool saturates) {
  const int64_t total = int32_t(accumulator) + int64_t(sum);
  return uint32_t(saturates ? std::clamp<int64_t>(total, INT32_MIN, INT32_MAX) : total);
}

}  // namespace attnlab::emulator
