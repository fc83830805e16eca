// What a result is allowed: which bound, and for which arithmetic.
#pragma once

#include <array>

namespace attnlab {

enum class Tolerance {
  none,     ///< results only, at half the cost
  strict,   ///< float32 scores, summed tile by tile: the bound for this project's kernels
  lenient,  ///< scores rounded to the dtype, summed one by one
};

/// A format in which a kernel keeps numbers on the way. fp8 is e4m3.
enum class Format { f32, tf32, f16, bf16, fp8 };
constexpr auto choices(Format) { return std::array{"f32", "tf32", "f16", "bf16", "fp8"}; }

/// What a format costs beyond float32.
struct FormatLimits {
  double roundoff;   ///< the largest relative error
  double underflow;  ///< the largest absolute error near 0
  double largest;
};

constexpr FormatLimits limits_of(Format format) {
  constexpr std::array<FormatLimits, 5> in_enum_order{{
      {0, 0, 3e38},
      {0x1p-10, 0, 3e38},  // tensor cores truncate to tf32
      {0x1p-11, 0x1p-25, 65504},
      {0x1p-8, 0, 3e38},
      {0x1p-4, 0x1p-10, 448},
  }};
  return in_enum_order.at(static_cast<std::size_t>(format));
}

/// Each field that is not at its default adds a term to the bound.
struct Precision {
  Format products = Format::f32;     ///< of the inputs of both matrix products
  Format weights = Format::f32;      ///< of the softmax's results alone
  Format accumulator = Format::f32;  ///< of every sum
  bool tensor_cores = false;         ///< its products may run on them, and they truncate their sums

  bool operator==(const Precision&) const = default;
};

struct Allowance {
  // NOLINTNEXTLINE(google-explicit-constructor): most callers have no precision to give
  Allowance(Tolerance kind = Tolerance::strict, Precision arithmetic = {})
      : tolerance(kind), precision(arithmetic) {}

  Tolerance tolerance;
  Precision precision;
};

}  // namespace attnlab
