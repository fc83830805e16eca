// The tensors that peers are given.
#pragma once

#include <array>
#include <memory>

#include "core/run/device.h"
#include "core/support/dtype.h"

namespace attnlab::peers {

using Shape = std::array<int64_t, 4>;

/// [batch, heads, rows, width], with strides in elements.
struct View {
  DType dtype = DType::f32;
  std::byte* data = nullptr;
  Shape shape{};
  Shape strides{};
  std::shared_ptr<std::byte> owner;  ///< of the data, unless it is borrowed
  int64_t element_bytes = size_of(dtype);

  std::byte* at(int64_t request, int64_t head, int64_t row, int64_t column = 0) const {
    return data + element_bytes * (request * strides[0] + head * strides[1] + row * strides[2] +
                                   column * strides[3]);
  }

  View rows(int64_t first, int64_t count) const {
    return {dtype, at(0, 0, first), {shape[0], shape[1], count, shape[3]}, strides, owner};
  }

  /// Swaps an axis with the one after it.
  View swapped(int axis) const {
    View other = *this;
    std::swap(other.shape.at(axis), other.shape.at(axis + 1));
    std::swap(other.strides.at(axis), other.strides.at(axis + 1));
    return other;
  }
};

/// Borrows data without gaps.
inline View dense(DType dtype, const void* data, const Shape& shape) {
  const auto [batch, heads, rows, width] = shape;
  return {dtype,
          static_cast<std::byte*>(const_cast<void*>(data)),
          shape,
          {heads * rows * width, rows * width, width, 1}};
}

/// Through the device, so that peers get huge pages as attnlab's own kernel does.
inline View allocate(DType dtype, const Shape& shape) {
  const std::shared_ptr<std::byte> owner =
      cpu_device().allocate(shape[0] * shape[1] * shape[2] * shape[3] * size_of(dtype));
  View view = dense(dtype, owner.get(), shape);
  view.owner = owner;
  return view;
}

}  // namespace attnlab::peers
