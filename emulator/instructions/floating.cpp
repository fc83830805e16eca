// Arithmetic on f32 and f64. Approximate forms give the nearest float, or one next to it.
#include <algorithm>
#include <cfenv>

#include "emulator/instructions/float_formats.h"
#include "emulator/instructions/lanewise.h"

namespace attnlab::emulator {
namespace {

template <class Operation, class... Reals>
RowKernel flushing_kernel(Operation, Reals...) {
  return each_lane([](Reals... x) { return flush_subnormal(Operation{}(flush_subnormal(x)...)); });
}

/// `reals` are dummies, one for each operand, that give its type.
template <class Operation, class... Reals>
RowKernel float_kernel(Decoder& decoder, Operation operation, Reals... reals) {
  if (decoder.take("ftz")) return flushing_kernel(operation, reals...);
  return each_lane([](Reals... x) { return Operation{}(x...); });
}

template <int arity, class Operation>
Execute apply_float(Decoder& decoder, Type type, Operation operation) {
  const auto choose = [&](auto real) {
    if constexpr (arity == 1) return float_kernel(decoder, operation, real);
    if constexpr (arity == 2) return float_kernel(decoder, operation, real, real);
    if constexpr (arity == 3) return float_kernel(decoder, operation, real, real, real);
  };
  return apply(for_float(type, choose), decoder);
}

Execute with_rounding_and_saturation(Decoder& decoder, Type type, Execute execute) {
  if (const int rounding = decoder.take_any({"rn", "rz", "rm", "rp"}).value_or(0); rounding != 0) {
    const int mode = std::array{FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD}[rounding - 1];
    execute = [mode, inner = std::move(execute)](Warp& warp) {
      std::fesetround(mode);
      inner(warp);
      std::fesetround(FE_TONEAREST);
    };
  }
  if (type != Type::f32 || !decoder.take("sat")) return execute;
  const Register result = decoder.destination(0, type);
  return in_sequence(std::move(execute),
                     apply(each_lane([](float x) { return saturate(x); }), result, {result}));
}

template <int arity, class Operation>
Execute decode_rounded(Decoder& decoder, Operation operation) {
  const Type type = decoder.take_type(float_types);
  return with_rounding_and_saturation(decoder, type, apply_float<arity>(decoder, type, operation));
}

Execute decode_float_add(Decoder& decoder) {
  return decode_rounded<2>(decoder, [](auto a, auto b) { return a + b; });
}

Execute decode_float_subtract(Decoder& decoder) {
  return decode_rounded<2>(decoder, [](auto a, auto b) { return a - b; });
}

Execute decode_float_multiply(Decoder& decoder) {
  return decode_rounded<2>(decoder, [](auto a, auto b) { return a * b; });
}

Execute decode_float_fma(Decoder& decoder) {
  return decode_rounded<3>(decoder, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
}

Execute decode_float_divide(Decoder& decoder) {
  if (decoder.take("approx")) {
    // The device multiplies by a reciprocal, which is 0 for a divisor above 2^126.
    decoder.take_type({Type::f32});
    const auto divide = [](float a, float b) {
      return std::fabs(b) > 0x1p126F ? a * std::copysign(0.0F, b) : a / b;
    };
    return apply(float_kernel(decoder, divide, 0.0F, 0.0F), decoder);
  }
  decoder.take("full");
  return decode_rounded<2>(decoder, [](auto a, auto b) { return a / b; });
}

/// The `.approx.ftz.f64` forms read and write only the upper word, which has 20 bits of mantissa.
template <class Operation>
Execute apply_to_upper_word(Decoder& decoder, Operation) {
  const auto coarsely = [](double x) {
    constexpr uint64_t upper = 0xFFFFFFFF00000000, nan = 0x7FFFFFFF00000000;
    const double given = std::bit_cast<double>(std::bit_cast<uint64_t>(x) & upper);
    const double result = flush_subnormal(Operation{}(flush_subnormal(given)));
    return std::isnan(result) ? nan : std::bit_cast<uint64_t>(result) & upper;
  };
  return apply(each_lane(coarsely), decoder);
}

Execute decode_reciprocal(Decoder& decoder) {
  const auto reciprocal = [](auto a) { return 1 / a; };
  if (!decoder.take("approx") || !decoder.take("f64"))
    return decode_rounded<1>(decoder, reciprocal);
  decoder.take_one({"ftz"});
  return apply_to_upper_word(decoder, reciprocal);
}

Execute decode_square_root(Decoder& decoder) {
  decoder.take("approx");
  return decode_rounded<1>(decoder, [](auto a) { return std::sqrt(a); });
}

Execute decode_reciprocal_root(Decoder& decoder) {
  decoder.take_one({"approx"});
  const auto reciprocal_root = [](auto a) { return decltype(a)(1 / std::sqrt(double{a})); };
  const Type type = decoder.take_type(float_types);
  if (type == Type::f64 && decoder.take("ftz"))
    return apply_to_upper_word(decoder, reciprocal_root);
  return apply_float<1>(decoder, type, reciprocal_root);
}

/// Softmax spends its time here, so this is vector code where std::exp2 would be 32 calls.
float power_of_two(float x) {
  const float low = x < -160 ? -160 : x, clamped = low > 160 ? 160 : low;
  constexpr float to_integer = 0x1.8p23F;
  const float shifted = clamped + to_integer, y = clamped - (shifted - to_integer);
  // Taylor's series of 2^y, whose coefficients are ln(2)^n / n!.
  float series = 1.525273380e-5F;
#pragma GCC unroll 7
  for (const float coefficient : {1.540353039e-4F, 1.333355815e-3F, 9.618129108e-3F,
                                  5.550410866e-2F, 0.2402265070F, 0.6931471806F, 1.0F})
    series = std::fma(series, y, coefficient);
  // In two steps, since the power itself may lie beyond a float's exponents.
  const int32_t power = int32_t(float_bits(shifted) - float_bits(to_integer)), half = power >> 1;
  return series * bits_float(uint32_t(half + 127) << 23) *
         bits_float(uint32_t(power - half + 127) << 23);
}
float binary_logarithm(float x) { return float(std::log2(double{x})); }
float sine(float x) { return float(std::sin(double{x})); }
float cosine(float x) { return float(std::cos(double{x})); }
float hyperbolic_tangent(float x) { return float(std::tanh(double{x})); }

template <float (*function)(float)>
Execute decode_approximation(Decoder& decoder) {
  decoder.take_one({"approx"});
  decoder.take_type({Type::f32});
  return apply(float_kernel(
                   decoder, [](float x) { return function(x); }, 0.0F),
               decoder);
}

template <bool maximum>
Execute decode_float_extreme(Decoder& decoder) {
  const Type type = decoder.take_type(float_types);
  if (type == Type::f32 && decoder.take("xorsign")) {
    decoder.take_one({"abs"});
    const auto extreme = [](float a, float b, float propagates) {
      return signed_extreme_of<maximum>(a, b, propagates != 0);
    };
    return apply(float_kernel(decoder, extreme, 0.0F, 0.0F, 0.0F), decoder,
                 {decoder.constant(float_bits(decoder.take("NaN") ? 1 : 0))});
  }
  if (type == Type::f32 && decoder.take("NaN")) {
    const auto extreme = [](float a, float b) { return extreme_of<maximum>(a, b, true); };
    return apply(float_kernel(decoder, extreme, 0.0F, 0.0F), decoder);
  }
  return apply_float<2>(decoder, type,
                        [](auto a, auto b) { return extreme_of<maximum>(a, b, false); });
}

Execute decode_float_negate(Decoder& decoder) {
  return apply_float<1>(decoder, decoder.take_type(float_types), [](auto a) { return -a; });
}

Execute decode_float_absolute(Decoder& decoder) {
  return apply_float<1>(decoder, decoder.take_type(float_types),
                        [](auto a) { return std::fabs(a); });
}

Execute decode_copy_sign(Decoder& decoder) {
  const auto copy = []<class T>(T) {
    return each_lane(
        [](T sign, T magnitude) { return (sign & ~(~T{0} >> 1)) | (magnitude & ~T{0} >> 1); });
  };
  return apply(for_word(decoder.take_type(float_types), copy), decoder);
}

}  // namespace

Family floating_family() {
  return {
      {"add", decode_float_add, float_types},
      {"sub", decode_float_subtract, float_types},
      {"mul", decode_float_multiply, float_types},
      {"fma", decode_float_fma, float_types},
      {"mad", decode_float_fma, float_types},
      {"div", decode_float_divide, float_types},
      {"rcp", decode_reciprocal},
      {"sqrt", decode_square_root},
      {"rsqrt", decode_reciprocal_root},
      {"ex2", decode_approximation<power_of_two>, float_types},
      {"lg2", decode_approximation<binary_logarithm>},
      {"sin", decode_approximation<sine>},
      {"cos", decode_approximation<cosine>},
      {"tanh", decode_approximation<hyperbolic_tangent>, float_types},
      {"min", decode_float_extreme<false>, float_types},
      {"max", decode_float_extreme<true>, float_types},
      {"neg", decode_float_negate, float_types},
      {"abs", decode_float_absolute, float_types},
      {"copysign", decode_copy_sign},
  };
}

}  // namespace attnlab::emulator
