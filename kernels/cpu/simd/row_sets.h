// How decode keeps its rows of Q, and its sums of values.
#pragma once

#include "kernels/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

/// Rows that are multiplied together, as [vectors, rows, lanes]: one pointer reaches them all.
template <int64_t rows>
struct RowSet {
  static constexpr int64_t count = rows;
  float* data = nullptr;

  /// `word` is a multiple of `lanes`.
  HWY_INLINE float* at(int64_t row, int64_t word) const { return data + word * rows + row * lanes; }
  HWY_INLINE RowSet from(int64_t word) const { return {at(0, word)}; }
};

/// A task's rows, head by head. Each head's lie in sets of four, then two, then one.
struct RowSets {
  float* data = nullptr;
  int64_t words = 0;  ///< of a row
  int64_t head_rows = 0;

  /// Calls visit(the number of its first row, a set) for each set of a head.
  template <class Visit>
  HWY_INLINE void each_of(int64_t head, const Visit& visit) const {
    int64_t row = head * head_rows;
    const int64_t end = row + head_rows;
    for (; row + 4 <= end; row += 4) visit(row, RowSet<4>{data + row * words});
    for (; row + 2 <= end; row += 2) visit(row, RowSet<2>{data + row * words});
    for (; row < end; ++row) visit(row, RowSet<1>{data + row * words});
  }
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
