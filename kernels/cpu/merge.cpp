// The kernel's `merge` operation. attend does not use it: it joins its own split tasks, before
// their results are rounded.
//
// Work:   one thread takes the rows in turn, in float64.
// Bytes:  each part is read once, and the result written once.
// Losses: large merges, since it uses neither threads nor SIMD.
#include "kernels/cpu/merge.h"

#include <array>
#include <cmath>
#include <limits>

#include "core/support/integer.h"

namespace attnlab::cpu {
namespace {

constexpr double unseen = -std::numeric_limits<double>::infinity();
constexpr int64_t merge_dims = 128;

double part_lse(const Merge& merge, int64_t part, int64_t row) {
  return merge.part_lse[part * merge.rows + row];
}

/// The row's denominator is sum * exp(max).
struct Denominator {
  double max = unseen;
  double sum = 0;
};

Denominator denominator_of(const Merge& merge, int64_t row) {
  Denominator total;
  for (int64_t part = 0; part < merge.parts; ++part) {
    total.max = std::max(total.max, part_lse(merge, part, row));
  }
  if (total.max == unseen) return total;
  for (int64_t part = 0; part < merge.parts; ++part) {
    total.sum += std::exp(part_lse(merge, part, row) - total.max);
  }
  return total;
}

void merge_outputs(const Merge& merge, int64_t row, Span dims, const Denominator& total) {
  const auto byte_offset = [&](int64_t part) {
    return ((part * merge.rows + row) * merge.v_dim + dims.begin) * size_of(merge.dtype);
  };
  std::array<double, merge_dims> values;
  std::array<double, merge_dims> sums{};
  for (int64_t part = 0; part < merge.parts; ++part) {
    // The output of a part that saw nothing may hold anything.
    if (part_lse(merge, part, row) == unseen) continue;
    const double weight = std::exp(part_lse(merge, part, row) - total.max) / total.sum;
    widen(merge.dtype, static_cast<const std::byte*>(merge.part_out) + byte_offset(part),
          std::span(values).first(dims.size()));
    for (int64_t dim = 0; dim < dims.size(); ++dim) sums[dim] += weight * values[dim];
  }
  narrow(merge.dtype, std::span(sums).first(dims.size()),
         static_cast<std::byte*>(merge.out) + byte_offset(0));
}

}  // namespace

void merge_parts(const Merge& merge) {
  for (int64_t row = 0; row < merge.rows; ++row) {
    const Denominator total = denominator_of(merge, row);
    for (int64_t dim = 0; dim < merge.v_dim; dim += merge_dims) {
      merge_outputs(merge, row, {dim, std::min(dim + merge_dims, merge.v_dim)}, total);
    }
    merge.lse[row] = static_cast<float>(total.max + std::log(total.sum));
  }
}

}  // namespace attnlab::cpu
