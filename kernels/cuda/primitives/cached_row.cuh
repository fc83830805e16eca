// One head's key or value in a cache of any format, a channel or a group at a time.
#pragma once

#include "core/attention/codes.h"
#include "kernels/cuda/paged_view.h"
#include "kernels/cuda/primitives/dtypes.cuh"

namespace attnlab::cuda {

template <class Stored>
class CachedRow {
 public:
  __device__ CachedRow(const CacheSide& side, int64_t page, int64_t slot, int head)
      : values_(reinterpret_cast<const Stored*>(side.rows.row(page, slot, head))) {}

  /// As it is stored, without the side's scale.
  __device__ float operator[](int channel) const { return float(values_[channel]); }

 private:
  const Stored* values_;
};

template <>
class CachedRow<Grouped> {
 public:
  __device__ CachedRow(const CacheSide& side, int64_t page, int64_t slot, int head)
      : grouping_(side.format.grouping),
        shape_(side.format.shape),
        row_(side.rows.row(page, slot, head)),
        scales_(side.scales.row(page, slot, head)),
        biases_(side.biases.row(page, slot, head)) {}

  __device__ float operator[](int channel) const { return value_at(*this, channel); }

  /// value_of(channel) counts within the group.
  template <class ValueOf>
  __device__ void write_group(int group, ValueOf value_of) const {
    const int channels = shape_.channels;
    const Affine affine = fit(grouping_, extremes_of(channels, value_of), [&](float scale) {
      return with_scale_type([&]<class Scale>(Scale) { return float(Scale(scale)); });
    });
    write(scales_ + group * shape_.scales.step, affine.scale);
    if (grouping_.has_bias()) write(biases_ + group * shape_.biases.step, affine.bias);
    write_codes(grouping_, affine, channels, value_of, row_ + shape_.codes.at(group));
  }

  /// Bytewise, since one byte of scale can leave it unaligned.
  struct TailValue {
    uint8_t low, high;

    __device__ explicit TailValue(float value)
        : low(__bfloat16_as_ushort(value)), high(__bfloat16_as_ushort(value) >> 8) {}
    __device__ explicit operator float() const { return __uint_as_float(high << 24 | low << 16); }
  };
  __device__ TailValue* tail() const { return reinterpret_cast<TailValue*>(row_ + shape_.tail); }

 private:
  /// Not inlined, since callers unroll their loops over channels.
  __device__ __noinline__ static float value_at(CachedRow row, int channel) {
    const RowShape& shape = row.shape_;
    const int channels = shape.channels, coded = shape.groups * channels;
    if (channel >= coded) return float(row.tail()[channel - coded]);
    const int group = channel / channels;
    const float level =
        level_at(row.grouping_, row.row_ + shape.codes.at(group), channel % channels, channels);
    const float bias =
        row.grouping_.has_bias() ? row.read(row.biases_ + group * shape.biases.step) : 0;
    return fmaf(level, row.read(row.scales_ + group * shape.scales.step), bias);
  }

  template <class Visit>
  __device__ float with_scale_type(Visit visit) const {
    if (shape_.scale_dtype == DType::f16) return visit(half{});
    if (shape_.scale_dtype == DType::bf16) return visit(nv_bfloat16{});
    if (shape_.scale_dtype == DType::fp8) return visit(E4m3{});
    if (shape_.scale_dtype == DType::e8m0) return visit(E8m0{});
    return visit(float{});
  }

  __device__ float read(const std::byte* at) const {
    return with_scale_type(
        [&]<class Scale>(Scale) { return float(*reinterpret_cast<const Scale*>(at)); });
  }

  __device__ void write(std::byte* at, float value) const {
    with_scale_type(
        [&]<class Scale>(Scale) { return float(*reinterpret_cast<Scale*>(at) = Scale(value)); });
  }

  const Grouping& grouping_;
  const RowShape& shape_;
  std::byte *row_, *scales_, *biases_;
};

}  // namespace attnlab::cuda
