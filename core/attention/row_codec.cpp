// Scales and codes are computed in float32, step by step as each format's owner does it, so that
// the bytes are the same.
#include "core/attention/row_codec.h"

#include <algorithm>
#include <cmath>

#include "core/support/error.h"
#include "core/support/small_float.h"

namespace attnlab {
namespace {

using Element = Grouping::Element;
using Rule = Grouping::Rule;
using std::int64_t;

/// A channel is scale * its code's level + bias.
struct Affine {
  float scale = 0;
  float bias = 0;
};

float largest_level(const Grouping& grouping) {
  if (grouping.element == Element::fp8) return E4m3::largest();
  if (grouping.element == Element::e2m1) return E2m1::largest();
  return static_cast<float>((1 << (grouping.bits() - (grouping.has_bias() ? 0 : 1))) - 1);
}

/// The code of the level 0.
int zero_code(const Grouping& grouping) {
  return grouping.is_unsigned() && !grouping.has_bias() ? 1 << (grouping.bits() - 1) : 0;
}

/// The scale is stretched so that 0 lies on a level, as it does without a bias.
Affine fit_range(const Grouping& grouping, std::span<const double> group) {
  const auto [low, high] = std::ranges::minmax(group);
  const bool starts_low = std::abs(low) > std::abs(high);
  const auto edge = static_cast<float>(starts_low ? low : high);
  const float step =
      std::max((static_cast<float>(high) - static_cast<float>(low)) / largest_level(grouping),
               static_cast<float>(grouping.least_scale));
  const float scale = starts_low ? step : -step;
  const float steps_to_zero = step == 0 ? 1 : std::rint(edge / scale);
  return steps_to_zero == 0 ? Affine{scale} : Affine{edge / steps_to_zero, edge};
}

Affine fit(const Grouping& grouping, DType scale_dtype, std::span<const double> group) {
  if (grouping.rule == Rule::range) return fit_range(grouping, group);
  const auto extreme =
      static_cast<float>(std::ranges::max(group, {}, [](double value) { return std::abs(value); }));
  const float top = largest_level(grouping);
  const auto least = static_cast<float>(grouping.least_scale);
  if (grouping.rule == Rule::extreme) return {extreme / -(top + 1)};
  if (grouping.rule == Rule::largest) return {std::max(std::abs(extreme) / top, least)};
  return {static_cast<float>(rounded(scale_dtype, std::max(std::abs(extreme) * (1 / top), least)))};
}

int code_of(const Grouping& grouping, Affine affine, float value) {
  const float top = largest_level(grouping);
  const float inverse = affine.scale == 0 ? 0 : 1 / affine.scale;
  const float level = grouping.has_bias() && affine.scale != 0
                          ? (value - affine.bias) / affine.scale
                          : value * inverse;
  if (grouping.element == Element::fp8) return E4m3(level).code;
  if (grouping.element == Element::e2m1) return E2m1(level).code;
  const float whole = grouping.rule == Rule::range ? std::rint(level)
                      : grouping.rule == Rule::extreme
                          ? std::trunc(level + (top + 1.5F)) - (top + 1)
                          : std::round(level);
  // These turn NaN into a number, where std::clamp would keep it.
  const float clamped = std::fmin(std::fmax(whole, grouping.has_bias() ? 0 : -top - 1), top);
  return (static_cast<int>(clamped) + zero_code(grouping)) & ((1 << grouping.bits()) - 1);
}

double level_of(const Grouping& grouping, std::uint8_t code) {
  if (grouping.element == Element::fp8) return static_cast<float>(std::bit_cast<E4m3>(code));
  if (grouping.element == Element::e2m1) return static_cast<float>(std::bit_cast<E2m1>(code));
  if (grouping.is_unsigned()) return code - zero_code(grouping);
  const int sign = 1 << (grouping.bits() - 1);
  return (code ^ sign) - sign;
}

/// A code's place among its group's bytes.
struct CodePlace {
  int64_t byte;
  int shift;
};

CodePlace place_of(const Grouping& grouping, int64_t channel, int64_t channels) {
  if (grouping.bits() == 8) return {channel, 0};
  if (grouping.packing == Grouping::Packing::neighbours)
    return {channel / 2, channel % 2 == 0 ? 0 : 4};
  return channel < channels / 2 ? CodePlace{channel, 0} : CodePlace{channel - channels / 2, 4};
}

DType dtype_of(Grouping::Scale scale, DType like_q) {
  return std::array{DType::f32, DType::f16,  DType::bf16,
                    DType::fp8, DType::e8m0, like_q == DType::f64 ? DType::f32 : like_q}
      .at(static_cast<size_t>(scale));
}

}  // namespace

RowCodec::RowCodec(const CacheFormat& format, DType dtype, int64_t dim)
    : format_(format), dim_(dim), bytes_(dim * size_of(format.dtype)) {
  if (format.grouping) lay_out(*format.grouping, dtype);
}

void RowCodec::lay_out(const Grouping& grouping, DType dtype) {
  const int64_t grouped = dim_ - grouping.tail;
  const int64_t channels = grouping.group == 0 ? grouped : grouping.group;
  if (grouped <= 0 || grouped % channels != 0) {
    throw BadInput("{} has groups of {} channels{}, which do not divide a dim of {}",
                   to_text(format_), grouping.group,
                   grouping.tail > 0 ? fmt::format(" and then {} in bf16", grouping.tail) : "",
                   dim_);
  }
  shape_ = {grouped / channels, channels, dtype_of(grouping.scale, dtype)};
  if (channels * grouping.bits() % (8 * alignment()) != 0) {
    throw BadInput("{} needs a multiple of {} channels in a group to stay aligned, and has {}",
                   to_text(format_), 8 * alignment() / grouping.bits(), channels);
  }
  const int64_t codes = channels * grouping.bits() / 8;
  const int64_t scale = size_of(shape_.scale_dtype);
  const int64_t header = grouping.has_bias() ? 2 * scale : scale;
  if (grouping.place == Grouping::Place::before) {
    shape_.scales = {0, header + codes};
    shape_.biases = {scale, header + codes};
    shape_.codes = {header, header + codes};
  } else {
    shape_.codes = {0, codes};
    shape_.scales = {shape_.groups * codes, scale};
    shape_.biases = {shape_.groups * (codes + scale), scale};
  }
  shape_.tail = shape_.groups * (header + codes);
  bytes_ = shape_.tail + grouping.tail * size_of(DType::bf16);
  if (bytes_ % alignment() != 0 && !keeps_scales_apart())
    throw BadInput("{} has rows of {} bytes, which leave its scales unaligned", to_text(format_),
                   bytes_);
}

bool RowCodec::keeps_scales_apart() const {
  return format_.grouping && format_.grouping->place == Grouping::Place::apart;
}

int64_t RowCodec::main_elements() const {
  return keeps_scales_apart() ? shape_.scales.first : bytes_ / size_of(format_.dtype);
}

int64_t RowCodec::alignment() const {
  constexpr int64_t word = 4;
  if (!format_.grouping) return 1;
  return keeps_scales_apart() ? word : size_of(shape_.scale_dtype);
}

void RowCodec::encode(std::span<const double> values, std::byte* row) const {
  if (!format_.grouping) return narrow(format_.dtype, values, row);
  const Grouping grouping = *format_.grouping;
  const int64_t channels = shape_.channels;
  std::fill_n(row, bytes_, std::byte{0});
  for (int64_t group = 0; group < shape_.groups; ++group) {
    const std::span<const double> part = values.subspan(group * channels, channels);
    const Affine affine = fit(grouping, shape_.scale_dtype, part);
    const auto put = [&](const RowShape::Part& where, double value) {
      narrow(shape_.scale_dtype, {&value, 1}, row + where.at(group));
    };
    put(shape_.scales, affine.scale);
    if (grouping.has_bias()) put(shape_.biases, affine.bias);
    std::byte* const codes = row + shape_.codes.at(group);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const auto [byte, shift] = place_of(grouping, channel, channels);
      const int code = code_of(grouping, affine, static_cast<float>(part[channel]));
      codes[byte] |= static_cast<std::byte>(code << shift);
    }
  }
  narrow(DType::bf16, values.last(grouping.tail), row + shape_.tail);
}

void RowCodec::decode(const std::byte* row, std::span<double> values) const {
  if (!format_.grouping) return widen(format_.dtype, row, values);
  const Grouping grouping = *format_.grouping;
  const int64_t channels = shape_.channels;
  const int mask = (1 << grouping.bits()) - 1;
  for (int64_t group = 0; group < shape_.groups && !values.empty(); ++group) {
    double scale = 0;
    double bias = 0;
    widen(shape_.scale_dtype, row + shape_.scales.at(group), {&scale, 1});
    if (grouping.has_bias()) widen(shape_.scale_dtype, row + shape_.biases.at(group), {&bias, 1});
    const std::byte* const codes = row + shape_.codes.at(group);
    const int64_t count = std::min<int64_t>(channels, std::ssize(values));
    for (int64_t channel = 0; channel < count; ++channel) {
      const auto [byte, shift] = place_of(grouping, channel, channels);
      const int code = std::to_integer<int>(codes[byte]) >> shift & mask;
      values[channel] = scale * level_of(grouping, code) + bias;
    }
    values = values.subspan(count);
  }
  widen(DType::bf16, row + shape_.tail, values);
}

void RowCodec::round_trip(std::span<double> values, double tensor_scale) const {
  thread_local std::vector<std::byte> row;
  row.resize(bytes_);
  for (double& value : values) value /= tensor_scale;
  encode(values, row.data());
  decode(row.data(), values);
  for (double& value : values) value *= tensor_scale;
}

}  // namespace attnlab
