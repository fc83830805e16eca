// Integer arithmetic that the planner and the kernels share.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cstdint>

namespace attnlab::cuda {

template <class Integer>
__host__ __device__ constexpr Integer divide_up(Integer value, Integer divisor) {
  return (value + divisor - 1) / divisor;
}

/// begin ... end - 1.
template <class Index>
struct Span {
  Index begin = 0, end = 0;

  __host__ __device__ bool empty() const { return end <= begin; }
  __host__ __device__ Index size() const { return empty() ? 0 : end - begin; }
  __host__ __device__ bool contains(Index index) const { return (begin <= index) & (index < end); }
};

template <class Index>
__host__ __device__ Span<Index> overlap(Span<Index> a, Span<Index> b) {
  return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}

/// Divides numbers below 2^31 by a fixed one with a multiplication and a shift, as Granlund and
/// Montgomery do. A GPU has no integer divider.
class Divisor {
 public:
  Divisor() : Divisor(1) {}
  explicit Divisor(int value)
      : value_(value),
        shift_(std::bit_width(static_cast<uint32_t>(value - 1))),
        multiplier_((((uint64_t{1} << shift_) - value) << 32) / value + 1) {}

  __host__ __device__ int value() const { return value_; }
  __host__ __device__ int quotient(int number) const {
    const auto bits = static_cast<uint32_t>(number);
    return (static_cast<uint32_t>(uint64_t{bits} * multiplier_ >> 32) + bits) >> shift_;
  }
  __host__ __device__ int quotient_up(int number) const { return quotient(number + value_ - 1); }
  __host__ __device__ int remainder(int number) const { return number - quotient(number) * value_; }

 private:
  int value_;
  uint32_t shift_, multiplier_;
};

}  // namespace attnlab::cuda
