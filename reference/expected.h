// The oracle's results for whole sequences and cases, and the verdict on a kernel's.
#pragma once

#include <string>
#include "core/attention/case.h"
#include "reference/precision.h"
#include "reference/sequence_data.h"

namespace attnlab {

/// Rows are [tokens, q_heads]. The bounds are empty under Tolerance::none.
struct Expected {
  int64_t q_heads = 0;
  int64_t v_dim = 0;
  std::vector<double> out, out_bound;  ///< [rows, v_dim]
  std::vector<double> lse, lse_bound;  ///< [rows]
  /// [rows]: about the share of out_bound that underflow and one rounding of each term would use.
  std::vector<double> rounding_share;

  static constexpr std::array fields{&Expected::out, &Expected::out_bound, &Expected::lse,
                                     &Expected::lse_bound, &Expected::rounding_share};

  void append(const Expected& later_rows);
};

/// For the queries at `positions`. Works on one tile of rows at a time on each thread.
Expected expect(const Layer& layer, const SequenceData& data, std::span<const int64_t> positions,
                const Allowance& allowance = {});

/// For every query of a valid case.
Expected expect(const Case& item, const Allowance& allowance = {});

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
  /// The error as a share of the largest right value in its row, or for lse as it is.
  double size = 0;

  bool within_bound() const { return ratio <= 1; }
  /// Such as "out at head 2, channel 5 is 0.5, expected 0.25 ± 0.003".
  std::string describe() const;
};

/// `lse` may be empty, for kernels that do not give it.
Discrepancy compare(const Expected& expected, std::span<const double> out,
                    std::span<const double> lse);

/// An element of a result that is within its bound, where that says nothing: the bound is about as
/// large as the row's output, and the row is not close to the oracle's either.
std::optional<Discrepancy> find_unproven(const Expected& expected, std::span<const double> out);

/// The largest difference between two results, each as a share of the largest number in its row of
/// `width`, or of `least`. Infinite where only one is finite.
double relative_difference(std::span<const double> left, std::span<const double> right,
                           int64_t width, double least);

/// Joins results over disjoint sets of keys: out [parts, rows, v_dim] and lse [parts, rows]. The
/// result has one head. Its bounds are for a kernel that works in float32 and rounds to out's
/// dtype.
Expected expect_merge(const Tensor& part_out, const Tensor& part_lse);

}  // namespace attnlab
