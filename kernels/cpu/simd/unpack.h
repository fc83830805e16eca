// Turns rows of codes and scales into float32. The loops are plain, for the compiler to vectorise.
#pragma once

#include "core/support/small_float.h"
#include "kernels/cpu/simd/convert.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

class RowUnpacker {
 public:
  /// Where a row's codes, its first scale and its first bias lie.
  struct Source {
    const std::byte *row, *scales, *biases;
  };

  /// Gives the first `dim` channels of the codec's rows.
  RowUnpacker(const RowCodec& codec, int64_t dim)
      : grouping_(codec.format().grouping), shape_(codec.shape()), dim_(dim) {
    if (!grouping_ || grouping_->bits() == 8) return;
    const int offset = grouping_->has_bias() ? 0 : 8;
    for (std::uint8_t code = 0; code < 16; ++code) {
      const int integer = grouping_->is_unsigned() ? code - offset : (code ^ 8) - 8;
      nibbles_.at(code) = grouping_->is_integer() ? static_cast<float>(integer)
                                                  : static_cast<float>(std::bit_cast<E2m1>(code));
    }
  }

  /// `to` holds whole vectors.
  void operator()(const Source& source, float* to) const {
    const auto* const row = reinterpret_cast<const std::uint8_t*>(source.row);
    if (!grouping_) return unpack_e5m2(row, to);
    int64_t first = 0;
    for (int64_t group = 0; group < shape_.groups && first < dim_; ++group) {
      const int64_t count = std::min(shape_.channels, dim_ - first);
      const int64_t at = group * shape_.scales.step;
      const float scale = number_at(source.scales + at);
      const float bias = grouping_->has_bias() ? number_at(source.biases + at) : 0;
      float* const values = to + first;
      levels(*grouping_, row + shape_.codes.at(group), count, values);
      for (int64_t i = 0; i < count; ++i) values[i] = std::fma(values[i], scale, bias);
      first += count;
    }
    for (const std::uint8_t* half = row + shape_.tail; first < dim_; ++first, half += 2)
      to[first] = std::bit_cast<float>(half[0] << 16 | half[1] << 24);
  }

 private:
  float number_at(const std::byte* place) const {
    double number = 0;
    widen(shape_.scale_dtype, place, {&number, 1});
    return static_cast<float>(number);
  }

  /// An e5m2 is the high byte of a float16.
  void unpack_e5m2(const std::uint8_t* row, float* to) const {
    for (int64_t first = 0; first < dim_; first += lanes) {
      std::uint16_t halves[lanes] = {};
      for (int64_t i = 0; i < std::min(lanes, dim_ - first); ++i) halves[i] = row[first + i] << 8;
      store(load(reinterpret_cast<const hwy::float16_t*>(halves)), to + first);
    }
  }

  void levels(const Grouping& grouping, const std::uint8_t* HWY_RESTRICT codes, int64_t count,
              float* HWY_RESTRICT to) const {
    const int64_t half = shape_.channels / 2;
    if (grouping.element == Grouping::Element::fp8) {
      int64_t i = 0;
      for (; i + lanes <= count; i += lanes)
        store(load(reinterpret_cast<const Fp8*>(codes) + i) * splat(fp8_load_divisor), to + i);
      for (; i < count; ++i) to[i] = static_cast<float>(std::bit_cast<E4m3>(codes[i]));
    } else if (grouping.bits() == 8) {
      const int flipped = grouping.is_unsigned() ? 0 : 128;
      const int zero = grouping.has_bias() ? 0 : 128;
      for (int64_t i = 0; i < count; ++i) to[i] = static_cast<float>((codes[i] ^ flipped) - zero);
    } else if (grouping.packing == Grouping::Packing::halves) {
      for (int64_t i = 0; i < count; ++i)
        to[i] = nibbles_[i < half ? codes[i] & 15 : codes[i - half] >> 4];
    } else {
      for (int64_t i = 0; i < count; ++i) to[i] = nibbles_[codes[i / 2] >> i % 2 * 4 & 15];
    }
  }

  std::optional<Grouping> grouping_;
  RowShape shape_;
  int64_t dim_;
  std::array<float, 16> nibbles_{};
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
