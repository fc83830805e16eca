// The oracle's results for whole sequences and cases, and the verdict on a kernel's.
#pragma once

#include <string>
#include "core/attention/case.h"
#include "reference/expected.h"
#include "reference/sequence_data.h"

namespace attnlab {

enum class Tolerance {
  none,     ///< results only, at half the cost
  strict,   ///< float32 scores, summed tile by tile: the bound for this project's kernels
  lenient,  ///< scores rounded to the dtype, summed one by one
};

/// Rows are [tokens, q_heads]. The bounds are empty under Tolerance::none.
struct Expected {
  int64_t q_heads = 0;
  int64_t v_dim = 0;
  std::vector<double> out, out_bound;  ///< [rows, v_dim]
  std::vector<double> lse, lse_bound;  ///< [rows]

  void append(const Expected& later_rows);
};

/// For the queries at `positions`. Works on one tile of rows at a time on each thread.
Expected expect(const Layer& layer, const SequenceData& data, std::span<const int64_t> positions,
                Tolerance tolerance = Tolerance::strict);

/// For every query of a valid case.
Expected expect(const Case& item, Tolerance tolerance = Tolerance::strict);

/// About the most memory that expect() works in, for queries that see up to `keys` keys.
int64_t oracle_bytes(const Layer& layer, int64_t keys);

/// The element that is furthest from the oracle's, relative to its bound.
struct Discrepancy {
  double ratio = 0;  ///< error over bound; infinite for NaN and for infinities that do not match
  int64_t token = 0;
  int64_t head = 0;
  std::optional<int64_t> channel;  ///< absent for lse
  double actual = 0;
  double expected = 0;
  double bound = 0;

  bool within_bound() const { return ratio <= 1; }
  /// Such as "out at head 2, channel 5 is 0.5, expected 0.25 ± 0.003".
  std::string describe() const;
};

/// `lse` may be empty, for kernels that do not give it.
Discrepancy compare(const Expected& expected, std::span<const double> out,
                    std::span<const double> lse);

/// Joins results over disjoint sets of keys: out [parts, rows, v_dim] and lse [parts, rows]. The
/// result has one head. Its bounds are for a kernel that works in float32 and rounds to out's
/// dtype.
Expected expect_merge(const Tensor& part_out, const Tensor& part_lse);

}  // namespace attnlab
