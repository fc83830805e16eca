// One head's key or value as a row of bytes. This is the definition of what a cache stores.
#pragma once

#include <cstddef>
#include <span>

#include "core/attention/cache_format.h"

namespace attnlab {

/// Where the parts of a grouped row lie, in bytes. Scales that a cache keeps apart follow the codes
/// here, and the biases follow them.
struct RowShape {
  /// Group g's is at first + g * step.
  struct Part {
    std::int64_t first = 0, step = 0;
    constexpr std::int64_t at(std::int64_t group) const { return first + group * step; }
  };

  std::int64_t groups = 0;
  std::int64_t channels = 0;  ///< in a group
  DType scale_dtype = DType::f32;
  Part codes, scales, biases;
  std::int64_t tail = 0;  ///< where the bf16 channels start
};

class RowCodec {
 public:
  /// `dtype` is q's. Throws BadInput if the format's groups do not divide the dim.
  RowCodec(const CacheFormat& format, DType dtype, std::int64_t dim);

  const CacheFormat& format() const { return format_; }
  const RowShape& shape() const { return shape_; }
  std::int64_t dim() const { return dim_; }
  std::int64_t bytes() const { return bytes_; }
  bool keeps_scales_apart() const;
  /// Those of its bytes that lie in the cache's main array, in the elements that strides count.
  std::int64_t main_elements() const;
  /// The elements that every stride must be a multiple of, so that scales and words are aligned.
  std::int64_t alignment() const;

  /// `values` has dim channels, each already divided by the tensor's scale.
  void encode(std::span<const double> values, std::byte* row) const;
  /// The first values.size() channels.
  void decode(const std::byte* row, std::span<double> values) const;
  /// Replaces dim channels by what a cache with this scale gives back for them.
  void round_trip(std::span<double> values, double tensor_scale = 1) const;

 private:
  void lay_out(const Grouping& grouping, DType dtype);

  CacheFormat format_;
  std::int64_t dim_;
  std::int64_t bytes_;
  RowShape shape_;
};

}  // namespace attnlab
