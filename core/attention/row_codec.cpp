#include "core/attention/row_codec.h"

#include <algorithm>

#include "core/attention/codes.h"
#include "core/support/error.h"

namespace attnlab {
namespace {

using std::int64_t;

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
  const auto channels = static_cast<int>(shape_.channels);
  for (int64_t group = 0; group < shape_.groups; ++group) {
    const auto value_of = [part = &values[group * channels]](int channel) {
      return static_cast<float>(part[channel]);
    };
    const Affine affine = fit(grouping, extremes_of(channels, value_of), [&](float scale) {
      return static_cast<float>(rounded(shape_.scale_dtype, scale));
    });
    const auto put = [&](const RowShape::Part& where, double value) {
      narrow(shape_.scale_dtype, {&value, 1}, row + where.at(group));
    };
    put(shape_.scales, affine.scale);
    if (grouping.has_bias()) put(shape_.biases, affine.bias);
    write_codes(grouping, affine, channels, value_of, row + shape_.codes.at(group));
  }
  narrow(DType::bf16, values.last(grouping.tail), row + shape_.tail);
}

void RowCodec::decode(const std::byte* row, std::span<double> values) const {
  if (!format_.grouping) return widen(format_.dtype, row, values);
  const Grouping grouping = *format_.grouping;
  const auto channels = static_cast<int>(shape_.channels);
  for (int64_t group = 0; group < shape_.groups && !values.empty(); ++group) {
    double scale = 0;
    double bias = 0;
    widen(shape_.scale_dtype, row + shape_.scales.at(group), {&scale, 1});
    if (grouping.has_bias()) widen(shape_.scale_dtype, row + shape_.biases.at(group), {&bias, 1});
    const std::byte* const codes = row + shape_.codes.at(group);
    const int64_t count = std::min<int64_t>(channels, std::ssize(values));
    for (int channel = 0; channel < count; ++channel)
      values[channel] = scale * level_at(grouping, codes, channel, channels) + bias;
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
