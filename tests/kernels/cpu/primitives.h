// The SIMD primitives of one target, applied to plain arrays.
#pragma once

#include <map>
#include <string>

#include "core/support/dtype.h"

namespace attnlab::cpu {

/// Arrays hold whole vectors.
struct Primitives {
  std::int64_t lanes;
  void (*power_of_two)(std::span<float> values);
  void (*soft_cap)(std::span<float> values, float cap);
  /// Stores each value in the dtype, and loads it again.
  void (*round_trip)(std::span<float> values, DType dtype);
  void (*transpose)(float* square);
  void (*sum_four)(const float* vectors, float* sums);
};

/// By the name of the target. Each compilation of primitives.cpp adds its own.
std::map<std::string, Primitives>& primitives_by_target();

}  // namespace attnlab::cpu
