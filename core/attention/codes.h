// The arithmetic of a grouped cache format, for the host and for CUDA kernels. Scales and codes are
// computed in float32, step by step as each format's owner does it, so that the bytes are the same.
// A compiler must not fuse its multiplications and additions.
#pragma once

#include "core/attention/cache_format.h"
#include "core/support/small_float.h"

namespace attnlab {

/// A channel is scale * its code's level + bias.
struct Affine {
  float scale = 0;
  float bias = 0;
};

/// What a group's scale depends on.
struct Extremes {
  float low, high;
  float largest;  ///< the first value of the largest magnitude

  ATTNLAB_HOST_DEVICE void add(float value) {
    low = std::min(low, value);
    high = std::max(high, value);
    if (std::abs(value) > std::abs(largest)) largest = value;
  }
};

constexpr float largest_level(const Grouping& grouping) {
  if (grouping.element == Grouping::Element::fp8) return E4m3::largest();
  if (grouping.element == Grouping::Element::e2m1) return E2m1::largest();
  return static_cast<float>((1 << (grouping.bits() - (grouping.has_bias() ? 0 : 1))) - 1);
}

/// The code of the level 0.
constexpr int zero_code(const Grouping& grouping) {
  return grouping.is_unsigned() && !grouping.has_bias() ? 1 << (grouping.bits() - 1) : 0;
}

/// The scale is stretched so that 0 lies on a level, as it does without a bias.
ATTNLAB_HOST_DEVICE inline Affine fit_range(const Grouping& grouping, const Extremes& group) {
  const bool starts_low = std::abs(group.low) > std::abs(group.high);
  const float edge = starts_low ? group.low : group.high;
  const float step = std::max((group.high - group.low) / largest_level(grouping),
                              static_cast<float>(grouping.least_scale));
  const float scale = starts_low ? step : -step;
  const float steps_to_zero = step == 0 ? 1 : std::rint(edge / scale);
  return steps_to_zero == 0 ? Affine{scale} : Affine{edge / steps_to_zero, edge};
}

/// as_stored(scale) rounds to the type of the scales.
template <class Round>
ATTNLAB_HOST_DEVICE Affine fit(const Grouping& grouping, const Extremes& group, Round as_stored) {
  using Rule = Grouping::Rule;
  if (grouping.rule == Rule::range) return fit_range(grouping, group);
  const float top = largest_level(grouping);
  const auto least = static_cast<float>(grouping.least_scale);
  if (grouping.rule == Rule::extreme) return {group.largest / -(top + 1)};
  if (grouping.rule == Rule::largest) return {std::max(std::abs(group.largest) / top, least)};
  return {as_stored(std::max(std::abs(group.largest) * (1 / top), least))};
}

ATTNLAB_HOST_DEVICE inline int code_of(const Grouping& grouping, Affine affine, float value) {
  const float top = largest_level(grouping);
  const float inverse = affine.scale == 0 ? 0 : 1 / affine.scale;
  const float level = grouping.has_bias() && affine.scale != 0
                          ? (value - affine.bias) / affine.scale
                          : value * inverse;
  if (grouping.element == Grouping::Element::fp8) return E4m3(level).code;
  if (grouping.element == Grouping::Element::e2m1) return E2m1(level).code;
  const float whole = grouping.rule == Grouping::Rule::range ? std::rint(level)
                      : grouping.rule == Grouping::Rule::extreme
                          ? std::trunc(level + (top + 1.5F)) - (top + 1)
                          : std::round(level);
  // These turn NaN into a number, where std::clamp would keep it.
  const float clamped = std::fmin(std::fmax(whole, grouping.has_bias() ? 0 : -top - 1), top);
  return (static_cast<int>(clamped) + zero_code(grouping)) & ((1 << grouping.bits()) - 1);
}

ATTNLAB_HOST_DEVICE inline float level_of(const Grouping& grouping, std::uint8_t code) {
  if (grouping.element == Grouping::Element::fp8)
    return static_cast<float>(std::bit_cast<E4m3>(code));
  if (grouping.element == Grouping::Element::e2m1)
    return static_cast<float>(std::bit_cast<E2m1>(code));
  if (grouping.is_unsigned()) return static_cast<float>(code - zero_code(grouping));
  const int sign = 1 << (grouping.bits() - 1);
  return static_cast<float>((code ^ sign) - sign);
}

/// A code's place among its group's bytes.
struct CodePlace {
  int byte;
  int shift;
};

/// `channel` counts within a group of `channels`.
constexpr CodePlace place_of(const Grouping& grouping, int channel, int channels) {
  if (grouping.bits() == 8) return {channel, 0};
  if (grouping.packing == Grouping::Packing::neighbours)
    return {channel / 2, channel % 2 == 0 ? 0 : 4};
  return channel < channels / 2 ? CodePlace{channel, 0} : CodePlace{channel - channels / 2, 4};
}

/// The level of a channel, given its group's bytes.
ATTNLAB_HOST_DEVICE inline float level_at(const Grouping& grouping, const std::byte* codes,
                                          int channel, int channels) {
  const CodePlace place = place_of(grouping, channel, channels);
  const int mask = (1 << grouping.bits()) - 1;
  return level_of(grouping, static_cast<int>(codes[place.byte]) >> place.shift & mask);
}

/// Writes a group's bytes, given value_of(channel).
template <class ValueOf>
ATTNLAB_HOST_DEVICE void write_codes(const Grouping& grouping, Affine affine, int channels,
                                     ValueOf value_of, std::byte* codes) {
  for (int channel = 0; channel < channels; ++channel) {
    const CodePlace place = place_of(grouping, channel, channels);
    // The low half of a byte always comes first.
    const int low = place.shift == 0 ? 0 : static_cast<int>(codes[place.byte]);
    const int code = code_of(grouping, affine, value_of(channel));
    codes[place.byte] = static_cast<std::byte>(low | code << place.shift);
  }
}

template <class ValueOf>
ATTNLAB_HOST_DEVICE Extremes extremes_of(int channels, ValueOf value_of) {
  const float first = value_of(0);
  Extremes extremes{first, first, first};
  for (int channel = 1; channel < channels; ++channel) extremes.add(value_of(channel));
  return extremes;
}

}  // namespace attnlab
