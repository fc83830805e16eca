#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "core/support/dtype.h"

namespace attnlab {

using std::int64_t;
using Shape = std::vector<int64_t>;

/// Such as "[3, 8, 128]".
std::string format_shape(const Shape& shape);

/// Throws BadInput if the size overflows.
int64_t bytes_of(DType dtype, const Shape& shape);

/// A dense row-major array in host memory.
class Tensor {
 public:
  Tensor() = default;
  /// Zeros.
  Tensor(DType dtype, Shape shape);
  /// `values`, rounded to the dtype.
  Tensor(DType dtype, Shape shape, std::span<const double> values);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t elements() const { return std::ssize(bytes_) / size_of(dtype_); }
  std::span<std::byte> bytes() { return bytes_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  /// A row is everything under one index of the first axis.
  int64_t row_bytes() const { return row_bytes_; }
  std::byte* row(int64_t index) { return bytes_.data() + index * row_bytes_; }
  const std::byte* row(int64_t index) const { return bytes_.data() + index * row_bytes_; }
  /// The same as elements, whose type must be the dtype's.
  template <class T>
  std::span<const T> row_as(int64_t index) const {
    return {reinterpret_cast<const T*>(row(index)), row_bytes_ / sizeof(T)};
  }
  template <class T>
  std::span<T> row_as(int64_t index) {
    return {reinterpret_cast<T*>(row(index)), row_bytes_ / sizeof(T)};
  }
  /// A copy with only the first `width` elements along the last axis.
  Tensor narrowed(int64_t width) const;
  /// A copy of `count` rows.
  Tensor rows(int64_t first, int64_t count) const;
  /// A copy of the listed rows, each moved by `offset`. A tensor with no elements stays so.
  Tensor select(std::span<const int64_t> indices, int64_t offset = 0) const;

  std::vector<double> values() const;
  Tensor as(DType dtype) const;
  /// Keeps the bytes, which must fill the new shape.
  void reshape(Shape shape);

  /// Bit for bit.
  bool operator==(const Tensor&) const = default;

 private:
  DType dtype_ = DType::f32;
  Shape shape_{0};
  int64_t row_bytes_ = 0;
  std::vector<std::byte> bytes_;
};

}  // namespace attnlab
