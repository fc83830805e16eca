// Arithmetic on f16 and bf16. A single value is computed as a pair whose upper half is unspecified.
#include "emulator/instructions/float_formats.h"
#include "emulator/instructions/lanewise.h"

namespace attnlab::emulator {
namespace {

template <class Format, class Operation, class... Words>
RowKernel pair_kernel(Words...) {
  return each_lane([](Words... x) {
    return pack_pair<Format>(Operation{}(Format::to_float(x)...),
                             Operation{}(Format::to_float(x >> 16)...));
  });
}

/// `Operation` works on floats. `words` are dummies, one for each operand.
template <class Operation, class... Words>
RowKernel half_kernel(Type type, Operation, Words... words) {
  return element_of(type) == Type::f16 ? pair_kernel<Half, Operation>(words...)
                                       : pair_kernel<Bfloat, Operation>(words...);
}

/// `a * b + c` rounded to odd, so that rounding it again, to 16 bits, is as exact as rounding once.
float fused_to_odd(float a, float b, float c) {
  const double product = double{a} * b, sum = product + c;
  const double from_c = sum - product;
  const double lost = (product - (sum - from_c)) + (c - from_c);
  const auto nearest = float(sum);
  const double error = (sum - nearest) + lost;
  const double outward = error * sum;
  const uint32_t truncated = float_bits(nearest) - uint32_t{outward < 0};
  return bits_float(truncated | uint32_t{outward < 0} | uint32_t{outward > 0});
}

/// Wraps `kernel` in the statement's `.ftz` and `.sat`, which only f16 has, and its `.relu`.
Execute apply_half(Decoder& decoder, Type type, const RowKernel& kernel) {
  const Register result = decoder.destination(0, type);
  std::vector<Register> sources;
  while (sources.size() < kernel.source_count)
    sources.push_back(decoder.source(sources.size() + 1, type));

  const bool is_f16 = element_of(type) == Type::f16;
  const bool flushes = is_f16 && decoder.take("ftz");
  const RowKernel flush = each_lane([](uint32_t x) {
    return x & select_bits((x & 0x7C00) == 0, ~0x3FFU, ~0U) &
           select_bits((x & 0x7C000000) == 0, ~0x3FF0000U, ~0U);
  });
  const std::vector<Register> given = sources;
  for (Register& source : sources) source = flushes ? decoder.scratch() : source;
  Execute execute = apply(kernel, result, sources);
  const auto then = [&](const RowKernel& next) {
    execute = in_sequence(std::move(execute), apply(next, result, {result}));
  };
  for (size_t index = 0; flushes && index < sources.size(); ++index) {
    execute = in_sequence(apply(flush, sources[index], {given[index]}), std::move(execute));
  }
  if (flushes) then(flush);
  if (is_f16 && decoder.take("sat"))
    then(half_kernel(
        type, [](float x) { return saturate(x); }, 0U));
  if (decoder.take("relu"))
    then(half_kernel(
        type, [](float x) { return x <= 0 ? 0 : x; }, 0U));
  return execute;
}

template <class Operation, class... Words>
Execute decode_half(Decoder& decoder, Operation operation, Words... words) {
  const Type type = decoder.take_type(half_types);
  return apply_half(decoder, type, half_kernel(type, operation, words...));
}

/// A float has over twice the digits of either format, which makes rounding twice harmless here.
template <class Operator>
Execute decode_half_arithmetic(Decoder& decoder) {
  decoder.take("rn");
  return decode_half(decoder, Operator{}, 0U, 0U);
}

Execute decode_half_fma(Decoder& decoder) {
  decoder.take_one({"rn"});
  return decode_half(
      decoder, [](float a, float b, float c) { return fused_to_odd(a, b, c); }, 0U, 0U, 0U);
}

template <bool maximum, bool propagates>
Execute decode_half_extreme_that(Decoder& decoder) {
  if (decoder.take("xorsign")) {
    decoder.take_one({"abs"});
    return decode_half(
        decoder, [](float a, float b) { return signed_extreme_of<maximum>(a, b, propagates); }, 0U,
        0U);
  }
  return decode_half(
      decoder, [](float a, float b) { return extreme_of<maximum>(a, b, propagates); }, 0U, 0U);
}

template <bool maximum>
Execute decode_half_extreme(Decoder& decoder) {
  return decoder.take("NaN") ? decode_half_extreme_that<maximum, true>(decoder)
                             : decode_half_extreme_that<maximum, false>(decoder);
}

Execute decode_half_negate(Decoder& decoder) {
  return apply_half(decoder, decoder.take_type(half_types),
                    each_lane([](uint32_t x) { return x ^ 0x80008000; }));
}

Execute decode_half_absolute(Decoder& decoder) {
  return apply_half(decoder, decoder.take_type(half_types),
                    each_lane([](uint32_t x) { return x & 0x7FFF7FFF; }));
}

Execute decode_half_power_of_two(Decoder& decoder) {
  decoder.take_one({"approx"});
  // Always flushing is right: the bf16 form demands `.ftz`, and no f16 is subnormal as a float.
  decoder.take("ftz");
  return decode_half(
      decoder, [](float x) { return flush_subnormal(std::exp2(x)); }, 0U);
}

Execute decode_half_tanh(Decoder& decoder) {
  decoder.take_one({"approx"});
  return decode_half(
      decoder, [](float x) { return std::tanh(x); }, 0U);
}

}  // namespace

Family half_family() {
  return {
      {"add", decode_half_arithmetic<std::plus<float>>, half_types},
      {"sub", decode_half_arithmetic<std::minus<float>>, half_types},
      {"mul", decode_half_arithmetic<std::multiplies<float>>, half_types},
      {"fma", decode_half_fma, half_types},
      {"min", decode_half_extreme<false>, half_types},
      {"max", decode_half_extreme<true>, half_types},
      {"neg", decode_half_negate, half_types},
      {"abs", decode_half_absolute, half_types},
      {"ex2", decode_half_power_of_two, half_types},
      {"tanh", decode_half_tanh, half_types},
  };
}

}  // namespace attnlab::emulator
