// Integer arithmetic.
#include <algorithm>
#include <limits>

#include "emulator/instructions/lanewise.h"

namespace attnlab::emulator {
namespace {

/// Holds any product of two `T`.
template <class T>
using Product = std::conditional_t<sizeof(T) == 8,
                                   std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>,
                                   std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;

template <class T>
T high_product(T a, T b) {
  return T(Product<T>{a} * b >> 8 * sizeof(T));
}

struct CarryFlags {
  LaneMask set = 0;
};

enum class Carried { add, subtract, multiply_low, multiply_high };

/// The extended-precision forms: `add.cc`, `addc`, `sub.cc`, `subc`, `mad.cc` and `madc`.
Execute decode_carried(Decoder& decoder, Type type, Carried operation, bool carry_in) {
  const bool carry_out = decoder.take("cc") || !carry_in;
  const bool multiplies = operation >= Carried::multiply_low;
  const Register a = decoder.source(1, type), b = decoder.source(2, type);
  const Register c = multiplies ? decoder.source(3, type) : b, d = decoder.destination(0, type);
  return [=](Warp& warp) {
    LaneMask& flags = warp.state<CarryFlags>().set;
    const int bits = bit_width(type);
    const auto widen = [&](Register place, int lane) {
      const uint64_t value = extend(warp.get(place, lane), type);
      return is_signed(type) ? __uint128_t(int64_t(value)) : value;
    };
    for (const int lane : Lanes(warp.active())) {
      __uint128_t first = widen(a, lane);
      if (multiplies) first *= widen(b, lane);
      if (operation == Carried::multiply_high) first >>= bits;
      first &= UINT64_MAX >> (64 - bits);
      const __uint128_t second =
          __uint128_t{warp.get(c, lane)} + (carry_in && has_lane(flags, lane));
      const __uint128_t sum = operation == Carried::subtract ? first - second : first + second;
      warp.set(d, lane, uint64_t(sum));
      if (carry_out) flags = (flags & ~(1U << lane)) | LaneMask(sum >> bits & 1) << lane;
    }
  };
}

template <Carried operation>
Execute decode_with_carry(Decoder& decoder) {
  const Type type = decoder.take_type({Type::u32, Type::s32, Type::u64, Type::s64});
  const bool high = operation == Carried::multiply_low && decoder.take_one({"lo", "hi"}) == 1;
  return decode_carried(decoder, type, high ? Carried::multiply_high : operation, true);
}

template <class T, class Operation>
RowKernel on_pairs_of(Operation) {
  return each_lane([](uint32_t a, uint32_t b) {
    return uint16_t(Operation{}(T(a), T(b))) | uint32_t(Operation{}(T(a >> 16), T(b >> 16))) << 16;
  });
}

/// If the statement's type is two integers of 16 bits.
template <class Operation>
std::optional<RowKernel> take_pairs(Decoder& decoder, Operation operation) {
  if (decoder.take("s16x2")) return on_pairs_of<int16_t>(operation);
  if (decoder.take("u16x2")) return on_pairs_of<uint16_t>(operation);
  return std::nullopt;
}

template <int sign>
Execute decode_integer_sum(Decoder& decoder) {
  if (const auto pairs = take_pairs(decoder, [](int a, int b) { return a + sign * b; }))
    return apply(*pairs, decoder);
  const Type type = decoder.take_type(integer_types);
  if (bit_width(type) >= 32 && decoder.take("cc")) {
    return decode_carried(decoder, type, sign > 0 ? Carried::add : Carried::subtract, false);
  }
  if (type == Type::s32 && decoder.take("sat")) {
    return apply(each_lane([](int32_t a, int32_t b) {
                   return int32_t(std::clamp<int64_t>(a + int64_t{sign} * b, INT32_MIN, INT32_MAX));
                 }),
                 decoder);
  }
  const auto sum = []<class T>(T) { return each_lane([](T a, T b) { return a + T(sign) * b; }); };
  return apply(for_word(type, sum), decoder);
}

/// `a * b + c`, with the part of the product that the statement names.
RowKernel multiply_add_kernel(Decoder& decoder, Type type, int part) {
  if (part == 0) {
    return for_word(type,
                    []<class T>(T) { return each_lane([](T a, T b, T c) { return a * b + c; }); });
  }
  if (part == 1) {
    return for_integer(type, []<class T>(T) {
      return each_lane([](T a, T b, WordOf<T> c) { return WordOf<T>(high_product(a, b)) + c; });
    });
  }
  if (bit_width(type) == 64) decoder.refuse(".wide needs a type of 16 or 32 bits");
  return for_integer(type, []<class T>(T) {
    using Wide = std::conditional_t<sizeof(T) == 2, uint32_t, uint64_t>;
    return each_lane([](T a, T b, Wide c) { return Wide(a) * Wide(b) + c; });
  });
}

Execute decode_integer_multiply(Decoder& decoder) {
  const Type type = decoder.take_type(integer_types);
  const RowKernel kernel =
      multiply_add_kernel(decoder, type, decoder.take_one({"lo", "hi", "wide"}));
  return apply(kernel, decoder, {decoder.constant(0, kernel.result == Type::b64)});
}

Execute decode_integer_multiply_add(Decoder& decoder) {
  const Type type = decoder.take_type(integer_types);
  const int part = decoder.take_one({"lo", "hi", "wide"});
  if (part < 2 && bit_width(type) >= 32 && decoder.take("cc")) {
    return decode_carried(decoder, type, part == 0 ? Carried::multiply_low : Carried::multiply_high,
                          false);
  }
  return apply(multiply_add_kernel(decoder, type, part), decoder);
}

Execute decode_multiply_24(Decoder& decoder) {
  decoder.take_one({"lo"});
  if (decoder.take_type({Type::u32, Type::s32}) == Type::u32) {
    return apply(each_lane([](uint32_t a, uint32_t b) { return (a << 8 >> 8) * (b << 8 >> 8); }),
                 decoder);
  }
  return apply(
      each_lane([](int32_t a, int32_t b) { return uint32_t(a << 8 >> 8) * uint32_t(b << 8 >> 8); }),
      decoder);
}

/// Division by zero has an unspecified result: poison.
template <bool remainder>
Execute decode_integer_divide(Decoder& decoder) {
  const auto divide = []<class T>(T) {
    return each_lane([](T a, T b) {
      if (b == 0) return T(-1);
      if (std::is_signed_v<T> && b == T(-1)) return remainder ? T(0) : T(0 - uint64_t(a));
      return T(remainder ? a % b : a / b);
    });
  };
  return apply(for_integer(decoder.take_type(integer_types), divide), decoder);
}

template <bool maximum>
Execute decode_integer_extreme(Decoder& decoder) {
  const auto extreme = []<class T>(T) {
    return each_lane([](T a, T b) { return (a < b) == maximum ? b : a; });
  };
  const auto pick = [](int32_t a, int32_t b) { return (a < b) == maximum ? b : a; };
  const auto rectified = [](int32_t a, int32_t b) { return std::max(decltype(pick){}(a, b), 0); };
  if (decoder.take("relu")) {
    if (decoder.take("s16x2")) return apply(on_pairs_of<int16_t>(rectified), decoder);
    decoder.take_type({Type::s32});
    return apply(each_lane(rectified), decoder);
  }
  if (const auto pairs = take_pairs(decoder, pick)) return apply(*pairs, decoder);
  return apply(for_integer(decoder.take_type(integer_types), extreme), decoder);
}

Execute decode_integer_negate(Decoder& decoder) {
  const auto negate = []<class T>(T) { return each_lane([](T a) { return 0 - a; }); };
  return apply(for_word(decoder.take_type(signed_types), negate), decoder);
}

/// `c + |a - b|`, which is `abs` where b and c are zero.
RowKernel distance_kernel(Type type) {
  return for_integer(type, []<class T>(T) {
    using Word = WordOf<T>;
    return each_lane(
        [](T a, T b, Word c) { return c + (a < b ? Word(b) - Word(a) : Word(a) - Word(b)); });
  });
}

Execute decode_integer_absolute(Decoder& decoder) {
  const Type type = decoder.take_type(signed_types);
  const Register zero = decoder.constant(0, type == Type::s64);
  return apply(distance_kernel(type), decoder, {zero, zero});
}

Execute decode_sum_of_distance(Decoder& decoder) {
  return apply(distance_kernel(decoder.take_type(integer_types)), decoder);
}

Execute decode_dot_product_4(Decoder& decoder) {
  // Bit 7 marks a's bytes as signed, and bit 15 b's. A signed byte loses twice its top bit.
  uint32_t signs = 0;
  for (const uint32_t top : {0x80, 0x8000}) {
    if (decoder.take_type({Type::u32, Type::s32}) == Type::s32) signs |= top;
  }
  const auto dot = [](uint32_t a, uint32_t b, uint32_t c, uint32_t tops) {
    for (int shift = 0; shift < 32; shift += 8) {
      const uint32_t x = a >> shift & 0xFF, y = b >> shift & 0xFF;
      c += (x - 2 * (x & tops)) * (y - 2 * (y & tops >> 8));
    }
    return c;
  };
  return apply(each_lane(dot), decoder, {decoder.constant(signs)});
}

}  // namespace

Family integer_family() {
  constexpr TypeSet with_pairs = integer_types | TypeSet{Type::u16x2, Type::s16x2};
  return {
      {"add", decode_integer_sum<1>, with_pairs},
      {"sub", decode_integer_sum<-1>, integer_types},
      {"mul", decode_integer_multiply, integer_types},
      {"mad", decode_integer_multiply_add, integer_types},
      {"div", decode_integer_divide<false>, integer_types},
      {"rem", decode_integer_divide<true>},
      {"min", decode_integer_extreme<false>, with_pairs},
      {"max", decode_integer_extreme<true>, with_pairs},
      {"neg", decode_integer_negate, integer_types},
      {"abs", decode_integer_absolute, integer_types},
      {"sad", decode_sum_of_distance},
      {"mul24", decode_multiply_24},
      {"dp4a", decode_dot_product_4},
      {"addc", decode_with_carry<Carried::add>},
      {"subc", decode_with_carry<Carried::subtract>},
      {"madc", decode_with_carry<Carried::multiply_low>},
  };
}

}  // namespace attnlab::emulator
