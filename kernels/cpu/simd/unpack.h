// Turns rows of codes and scales into float32.
#pragma once

#include "core/attention/row_codec.h"
#include "core/support/small_float.h"
#include "kernels/cpu/simd/codes.h"
#include "kernels/cpu/simd/rows.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

/// The value of each code of a one-byte dtype.
template <DType dtype>
const std::array<float, 256>& byte_values() {
  static const std::array<float, 256> values = [] {
    std::array<float, 256> all{};
    for (int code = 0; code < 256; ++code) {
      const auto byte = static_cast<std::uint8_t>(code);
      double value = 0;
      widen(dtype, &byte, {&value, 1});
      all.at(code) = static_cast<float>(value);
    }
    return all;
  }();
  return values;
}

/// Row r has its codes at rows + offsets[r], and its first scale and bias at scale_offsets[r] from
/// theirs. Those that a format lacks are null.
struct PackedRows {
  const std::byte *rows, *scales, *biases;
  const int64_t *offsets, *scale_offsets;
  int64_t count;
};

class RowUnpacker {
 public:
  /// Gives the first `dim` channels of the codec's rows.
  RowUnpacker(const RowCodec& codec, int64_t dim)
      : shape_(codec.shape()),
        dim_(dim),
        row_bytes_(codec.main_elements()),
        has_scales_apart_(codec.keeps_scales_apart()) {
    if (codec.format().grouping) describe(*codec.format().grouping);
  }

  /// The rows go `stride` apart. With each, it prefetches one of those that come `later`.
  void operator()(const PackedRows& rows, const PackedRows& later, float* to,
                  int64_t stride) const {
    unpack_(*this, rows, later, to, stride);
  }

 private:
  using Unpack = void (*)(const RowUnpacker&, const PackedRows&, const PackedRows&, float*,
                          int64_t);
  using UnpackRow = void (RowUnpacker::*)(const PackedRows&, int64_t, float*) const;

  /// It works on copies, which its stores cannot alias.
  template <UnpackRow unpack_row>
  static void each_row(const RowUnpacker& unpacker, const PackedRows& now, const PackedRows& later,
                       float* to, int64_t stride) {
    const RowUnpacker self = unpacker;
    const PackedRows rows = now;
    for (int64_t row = 0; row < rows.count; ++row) {
      if (row < later.count) self.prefetch_packed(later, row);
      (self.*unpack_row)(rows, row, to + row * stride);
    }
  }

  HWY_INLINE void prefetch_packed(const PackedRows& rows, int64_t row) const {
    prefetch_row(rows.rows + rows.offsets[row], row_bytes_);
    if (!has_scales_apart_) return;
    prefetch(rows.scales + rows.scale_offsets[row]);
    if (has_bias_) prefetch(rows.biases + rows.scale_offsets[row]);
  }

  void describe(const Grouping& grouping) {
    using enum Grouping::Element;
    has_bias_ = grouping.has_bias();
    byte_scales_ =
        (shape_.scale_dtype == DType::fp8 ? byte_values<DType::fp8>() : byte_values<DType::e8m0>())
            .data();
    levels_.zero = has_bias_ ? 0 : 128;
    unit_ = grouping.element == e2m1 ? 0.5F : 1;
    for (std::uint8_t code = 0; code < 16; ++code) {
      const int integer = grouping.is_unsigned() ? code - (has_bias_ ? 0 : 8) : (code ^ 8) - 8;
      const auto halves = static_cast<int>(2 * static_cast<float>(std::bit_cast<E2m1>(code)));
      levels_.of_nibbles.at(code) =
          static_cast<std::int8_t>(grouping.is_integer() ? integer : halves);
    }
    unpack_ = grouping.element == int8                        ? in_groups<Codes::int8>
              : grouping.element == uint8                     ? in_groups<Codes::uint8>
              : grouping.element == fp8                       ? in_groups<Codes::fp8>
              : grouping.packing == Grouping::Packing::halves ? in_groups<Codes::low_nibbles>
                                                              : in_groups<Codes::nibble_pairs>;
  }

  HWY_INLINE Vector number_at(const std::byte* place) const {
    if (shape_.scale_dtype == DType::f16) return splat_half<hwy::float16_t>(place);
    if (shape_.scale_dtype == DType::bf16) return splat_half<hwy::bfloat16_t>(place);
    if (shape_.scale_dtype == DType::f32) return splat(read_unaligned<float>(place));
    return splat(byte_scales_[read_unaligned<std::uint8_t>(place)]);
  }

  /// The first `count` of a group's `channels`. Low nibbles hold half of them, and high the rest.
  template <Codes codes>
  HWY_INLINE void unpack_group(const std::byte* from, int64_t channels, int64_t count, Vector scale,
                               Vector bias, float* to) const {
    const auto* const bytes = reinterpret_cast<const std::uint8_t*>(from);
    if constexpr (codes == Codes::low_nibbles) {
      const int64_t half = channels / 2;
      unpack_codes<codes>(bytes, std::min(count, half), levels_, scale, bias, to);
      unpack_codes<Codes::high_nibbles>(bytes, count - half, levels_, scale, bias, to + half);
    } else {
      unpack_codes<codes>(bytes, count, levels_, scale, bias, to);
    }
  }

  template <Codes codes>
  HWY_INLINE void unpack_groups(const PackedRows& rows, int64_t row, float* to) const {
    const std::byte* const from = rows.rows + rows.offsets[row];
    const int64_t grouped = std::min(dim_, shape_.groups * shape_.channels);
    for (int64_t group = 0, first = 0; first < grouped; ++group, first += shape_.channels) {
      const int64_t at = rows.scale_offsets[row] + group * shape_.scales.step;
      unpack_group<codes>(from + shape_.codes.at(group), shape_.channels,
                          std::min(shape_.channels, grouped - first),
                          number_at(rows.scales + at) * splat(unit_),
                          has_bias_ ? number_at(rows.biases + at) : splat(0), to + first);
    }
    if (grouped < dim_)
      unpack_group<Codes::bf16>(from + shape_.tail, 0, dim_ - grouped, splat(1), splat(0),
                                to + grouped);
  }

  HWY_INLINE void unpack_e5m2(const PackedRows& rows, int64_t row, float* to) const {
    unpack_group<Codes::e5m2>(rows.rows + rows.offsets[row], 0, dim_, splat(1), splat(0), to);
  }

  template <Codes codes>
  static constexpr Unpack in_groups = each_row<&RowUnpacker::unpack_groups<codes>>;

  RowShape shape_;
  int64_t dim_;
  int64_t row_bytes_;
  bool has_scales_apart_;
  bool has_bias_ = false;
  float unit_ = 1;  ///< what a level of 1 stands for
  const float* byte_scales_ = nullptr;
  Levels levels_;
  Unpack unpack_ = each_row<&RowUnpacker::unpack_e5m2>;
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
