#include "core/support/tensor.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/support/host.h"
#include "core/support/integer.h"

namespace attnlab {

std::string format_shape(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

int64_t bytes_of(DType dtype, const Shape& shape) {
  int64_t bytes = size_of(dtype);
  for (const int64_t extent : shape) bytes = checked_product({bytes, extent});
  return bytes;
}

Tensor::Tensor(DType dtype, Shape shape) : dtype_(dtype), shape_(std::move(shape)) {
  // Page faults would be most of the time that a long case takes.
  const int64_t bytes = bytes_of(dtype_, shape_);
  bytes_.reserve(bytes);
  prefer_huge_pages(bytes_.data(), bytes);
  bytes_.resize(bytes);
  if (!shape_.empty()) row_bytes_ = bytes_of(dtype_, Shape(shape_.begin() + 1, shape_.end()));
}

Tensor::Tensor(DType dtype, Shape shape, std::span<const double> values)
    : Tensor(dtype, std::move(shape)) {
  if (std::ssize(values) != elements()) {
    throw BadInput("{} values do not fill the shape {}", values.size(), format_shape(shape_));
  }
  narrow(dtype_, values, bytes_.data());
}

Tensor Tensor::rows(int64_t first, int64_t count) const {
  Shape shape = shape_;
  shape[0] = count;
  Tensor part(dtype_, shape);
  std::copy(row(first), row(first + count), part.row(0));
  return part;
}

Tensor Tensor::narrowed(int64_t width) const {
  Shape shape = shape_;
  shape.back() = width;
  Tensor part(dtype_, shape);
  const int64_t element = size_of(dtype_);
  for (int64_t line = 0; line * width < part.elements(); ++line) {
    std::copy_n(row(0) + line * shape_.back() * element, width * element,
                part.row(0) + line * width * element);
  }
  return part;
}

Tensor Tensor::select(std::span<const int64_t> indices, int64_t offset) const {
  if (bytes_.empty()) return *this;
  Shape shape = shape_;
  shape[0] = std::ssize(indices);
  Tensor part(dtype_, shape);
  for (int64_t i = 0; i < shape[0]; ++i)
    std::copy_n(row(indices[i] + offset), row_bytes_, part.row(i));
  return part;
}

std::vector<double> Tensor::values() const {
  std::vector<double> values(elements());
  widen(dtype_, bytes_.data(), values);
  return values;
}

Tensor Tensor::as(DType dtype) const {
  return dtype == dtype_ ? *this : Tensor(dtype, shape_, values());
}

void Tensor::reshape(Shape shape) {
  if (shape.empty() || bytes_of(dtype_, shape) != std::ssize(bytes_))
    throw BadInput("{} values do not fill the shape {}", elements(), format_shape(shape));
  shape_ = std::move(shape);
  row_bytes_ = bytes_of(dtype_, Shape(shape_.begin() + 1, shape_.end()));
}

}  // namespace attnlab
