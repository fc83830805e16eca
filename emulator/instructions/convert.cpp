// `cvt`: one general conversion, and vector code for the forms that inner loops use.
#include <algorithm>

#include "emulator/instructions/float_formats.h"
#include "emulator/instructions/lanewise.h"

namespace attnlab::emulator {
namespace {

constexpr TypeSet whole_number_types = integer_types | TypeSet{Type::u8, Type::s8};
constexpr TypeSet convertible_types =
    whole_number_types | float_types | half_types | TypeSet{Type::tf32, Type::e4m3x2, Type::e5m2x2};

struct Conversion {
  Type to, from;
  Rounding rounding = Rounding::nearest_even;
  bool to_integer_value = false, flushes = false, saturates = false, finite = false, relu = false;

  /// Converts one element.
  uint64_t operator()(uint64_t bits) const {
    long double value = read(bits);
    if (to_integer_value) value = round_to_integer(value, rounding);
    if (whole_number_types.has(to)) return write_integer(value);
    if (saturates) value = saturate(value);
    if (relu && value <= 0) value = 0;
    const uint64_t result = encode_float(value, element_of(to), rounding, finite);
    return flushes && to == Type::f32 ? to_word(flush_subnormal(bits_float(result))) : result;
  }

  long double read(uint64_t bits) const {
    if (is_signed(from)) return int64_t(extend(bits, from));
    if (whole_number_types.has(from)) return extend(bits, from);
    if (flushes && from == Type::f32) return flush_subnormal(bits_float(bits));
    return decode_float(bits, element_of(from));
  }

  uint64_t write_integer(long double value) const {
    const int bits = bit_width(to);
    if (std::isnan(value))
      return from == Type::f64 || bits == 64 ? extend(uint64_t{1} << (bits - 1), to) : 0;
    const long double limit = std::ldexp(1.0L, bits - int(is_signed(to)));
    if (!is_signed(to)) return uint64_t(std::clamp(value, 0.0L, limit - 1));
    return int64_t(std::clamp(value, -limit, limit - 1));
  }
};

Conversion take_conversion(Decoder& decoder) {
  Conversion conversion{.to = decoder.take_type(convertible_types),
                        .from = decoder.take_type(convertible_types)};
  if (const auto rounding = decoder.take_any({"rni", "rzi", "rmi", "rpi"})) {
    conversion.to_integer_value = true;
    conversion.rounding = Rounding(*rounding);
  } else {
    conversion.rounding = Rounding(decoder.take_any({"rn", "rz", "rm", "rp", "rna"}).value_or(0));
  }
  conversion.flushes = decoder.take("ftz");
  conversion.saturates = decoder.take("sat");
  conversion.finite = decoder.take("satfinite");
  conversion.relu = decoder.take("relu");
  return conversion;
}

/// Keeps the bits of the narrower type, and extends them by that type's sign or by zeros.
Execute convert_integer(Decoder& decoder, const Conversion& conversion, Register to,
                        Register from) {
  const auto top_bit = [](Type type) {
    return is_signed(type) ? uint64_t{1} << (bit_width(type) - 1) : 0;
  };
  const auto mask = [](Type type) { return UINT64_MAX >> (64 - bit_width(type)); };
  const Type narrower =
      bit_width(conversion.from) < bit_width(conversion.to) ? conversion.from : conversion.to;
  const RowKernel kernel = for_word(to.wide ? Type::b64 : Type::b32, [&]<class To>(To) {
    return for_word(from.wide ? Type::b64 : Type::b32, []<class From>(From) {
      return each_lane([](From a, To kept, To sign, To result) {
        return (((To(a) & kept) ^ sign) - sign) & result;
      });
    });
  });
  const uint64_t result = is_signed(conversion.to) ? UINT64_MAX : mask(conversion.to);
  return apply(kernel, to,
               {from, decoder.constant(mask(narrower), to.wide),
                decoder.constant(top_bit(narrower), to.wide), decoder.constant(result, to.wide)});
}

template <class Format>
RowKernel narrowing_kernel(bool pair) {
  if (pair) return each_lane([](float high, float low) { return pack_pair<Format>(low, high); });
  return each_lane([](float a) { return Format::from_float(a); });
}

template <class Format>
RowKernel widening_kernel() {
  return each_lane([](uint32_t a) { return Format::to_float(a); });
}

template <class Format>
RowKernel byte_pair_kernel() {
  return each_lane(
      [](uint32_t a) { return pack_pair<Half>(Format::to_float(a), Format::to_float(a >> 8)); });
}

std::optional<RowKernel> common_conversion(const Conversion& conversion) {
  if (conversion.rounding != Rounding::nearest_even || conversion.to_integer_value ||
      conversion.flushes || conversion.saturates || conversion.finite || conversion.relu) {
    return std::nullopt;
  }
  const Type to = conversion.to, from = conversion.from;
  if (from == Type::f32 && element_of(to) == Type::f16)
    return narrowing_kernel<Half>(to == Type::f16x2);
  if (from == Type::f32 && element_of(to) == Type::bf16)
    return narrowing_kernel<Bfloat>(to == Type::bf16x2);
  if (to == Type::f32 && from == Type::f16) return widening_kernel<Half>();
  if (to == Type::f32 && from == Type::bf16) return widening_kernel<Bfloat>();
  if (to == Type::f32 && from == Type::s32) return each_lane([](int32_t a) { return float(a); });
  if (to == Type::f32 && from == Type::u32) return each_lane([](uint32_t a) { return float(a); });
  if (to == Type::f64 && from == Type::f32) return each_lane([](float a) { return double{a}; });
  if (to == Type::f32 && from == Type::f64) return each_lane([](double a) { return float(a); });
  if (to == Type::f16x2 && from == Type::e4m3x2) return byte_pair_kernel<E4m3>();
  if (to == Type::f16x2 && from == Type::e5m2x2) return byte_pair_kernel<E5m2>();
  return std::nullopt;
}

Execute decode_convert(Decoder& decoder) {
  const Conversion conversion = take_conversion(decoder);
  if (const std::optional<RowKernel> kernel = common_conversion(conversion))
    return apply(*kernel, decoder);

  const Register first = decoder.sources(1, conversion.from, 1, Decoder::at_least)[0];
  const Register result = decoder.destinations(0, conversion.to, 1, Decoder::at_least)[0];
  if (whole_number_types.has(conversion.to) && whole_number_types.has(conversion.from) &&
      !conversion.saturates) {
    return convert_integer(decoder, conversion, result, first);
  }
  // A pair comes from a pair, or from two operands of which the first gives the upper half.
  const int result_shift = bit_width(conversion.to) - bit_width(element_of(conversion.to));
  const int source_shift = bit_width(conversion.from) - bit_width(element_of(conversion.from));
  const Register low =
      result_shift != 0 && source_shift == 0 ? decoder.source(2, conversion.from) : first;
  return [=](Warp& warp) {
    for (const int lane : Lanes(warp.active())) {
      uint64_t bits = conversion(warp.get(low, lane));
      if (result_shift != 0)
        bits |= conversion(warp.get(first, lane) >> source_shift) << result_shift;
      warp.set(result, lane, bits);
    }
  };
}

}  // namespace

Family convert_family() { return {{"cvt", decode_convert}}; }

}  // namespace attnlab::emulator
