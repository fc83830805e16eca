#include "core/run/guarded_tensor.h"

#include <algorithm>
#include <array>

#include "core/support/error.h"

namespace attnlab {
namespace {

constexpr int64_t canary_bytes = 256;
constexpr std::uint8_t canary = 0xa5;
constexpr std::uint8_t nan_byte = 0xff;

}  // namespace

GuardedTensor::GuardedTensor(Device& device, const char* name, DType dtype, Shape shape)
    : device_(device),
      name_(name),
      dtype_(dtype),
      shape_(std::move(shape)),
      bytes_(bytes_of(dtype_, shape_)),
      memory_(device.allocate(bytes_ + canary_bytes)) {
  device_.fill(data(), nan_byte, bytes_);
  device_.fill(data() + bytes_, canary, canary_bytes);
}

void GuardedTensor::require_intact() const {
  std::array<std::uint8_t, canary_bytes> tail{};
  device_.copy(tail.data(), data() + bytes_, canary_bytes);
  if (std::ranges::count(tail, canary) != canary_bytes) {
    throw KernelFailure("the kernel wrote past the end of {}", name_);
  }
}

Tensor GuardedTensor::download() const {
  require_intact();
  Tensor tensor(dtype_, shape_);
  device_.copy(tensor.row(0), data(), bytes_);
  return tensor;
}

}  // namespace attnlab
