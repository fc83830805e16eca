#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/support/error.h"
#include "reference/expected.h"

namespace attnlab {
namespace {

double error_ratio(double actual, double expected, double bound) {
  if (actual == expected || (std::isinf(bound) && std::isfinite(expected))) return 0;
  const double ratio = std::abs(actual - expected) / bound;
  return std::isnan(ratio) ? INFINITY : ratio;
}

double largest_output(const Expected& expected, int64_t row) {
  double largest = 0;
  for (int64_t i = row * expected.v_dim; i < (row + 1) * expected.v_dim; ++i)
    largest = std::max(largest, std::abs(expected.out[i]));
  return largest;
}

/// `index` counts the elements of out, or else those of lse.
Discrepancy discrepancy_at(const Expected& expected, int64_t index, bool in_out, double actual) {
  const int64_t row = in_out ? index / expected.v_dim : index;
  const double right = (in_out ? expected.out : expected.lse)[index];
  const double bound = (in_out ? expected.out_bound : expected.lse_bound)[index];
  const double size = std::abs(actual - right) / (in_out ? largest_output(expected, row) : 1);
  return {.ratio = error_ratio(actual, right, bound),
          .token = row / expected.q_heads,
          .head = row % expected.q_heads,
          .channel = in_out ? std::optional(index % expected.v_dim) : std::nullopt,
          .actual = actual,
          .expected = right,
          .bound = bound,
          .size = std::isnan(size) ? INFINITY : size};
}

/// Whether a row's bound is at least half of its output, both as root mean squares.
bool is_too_wide(const Expected& expected, int64_t row) {
  double balance = 0;
  for (int64_t i = row * expected.v_dim; i < (row + 1) * expected.v_dim; ++i)
    balance +=
        4 * expected.out_bound[i] * expected.out_bound[i] - expected.out[i] * expected.out[i];
  return balance >= 0;
}

}  // namespace

std::string Discrepancy::describe() const {
  const std::string place = channel ? fmt::format("out at head {}, channel {}", head, *channel)
                                    : fmt::format("lse at head {}", head);
  return fmt::format("{} is {:.7g}, expected {:.7g} ± {:.2g}", place, actual, expected, bound);
}

Discrepancy compare(const Expected& expected, std::span<const double> out,
                    std::span<const double> lse) {
  if (out.size() != expected.out_bound.size() ||
      (!lse.empty() && lse.size() != expected.lse.size())) {
    throw BadInput("out and lse have {} and {} elements, expected {} and {}", out.size(),
                   lse.size(), expected.out_bound.size(), expected.lse.size());
  }
  Discrepancy worst;
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    if (error_ratio(out[i], expected.out[i], expected.out_bound[i]) > worst.ratio)
      worst = discrepancy_at(expected, i, true, out[i]);
  }
  for (int64_t i = 0; i < std::ssize(lse); ++i) {
    if (error_ratio(lse[i], expected.lse[i], expected.lse_bound[i]) > worst.ratio)
      worst = discrepancy_at(expected, i, false, lse[i]);
  }
  return worst;
}

double relative_difference(std::span<const double> left, std::span<const double> right,
                           int64_t width, double least) {
  double largest = 0;
  for (int64_t first = 0; first < std::ssize(left); first += width) {
    double size = least;
    double difference = 0;
    for (int64_t i = first; i < first + width; ++i) {
      if (left[i] == right[i] && std::isinf(left[i])) continue;
      if (!std::isfinite(left[i] - right[i])) return INFINITY;
      size = std::max({size, std::abs(left[i]), std::abs(right[i])});
      difference = std::max(difference, std::abs(left[i] - right[i]));
    }
    if (difference > 0) largest = std::max(largest, difference / size);
  }
  return largest;
}

// A few rows of any large result have small outputs by chance. So it takes one row that is far off,
// or a quarter of the rows that are not close.
std::optional<Discrepancy> find_unproven(const Expected& expected, std::span<const double> out) {
  constexpr double close = 1.0 / 32;
  constexpr double far = 1.0 / 8;
  const int64_t rows = std::ssize(expected.rounding_share);
  int64_t rows_not_close = 0;
  Discrepancy worst;
  for (int64_t row = 0; row < rows; ++row) {
    if (!is_too_wide(expected, row)) continue;
    double largest_error = close * largest_output(expected, row);
    std::optional<int64_t> place;
    for (int64_t i = row * expected.v_dim; i < (row + 1) * expected.v_dim; ++i) {
      const double error = std::isfinite(out[i]) ? std::abs(out[i] - expected.out[i]) : INFINITY;
      const bool is_rounding = std::isfinite(expected.out_bound[i]) &&
                               error <= expected.rounding_share[row] * expected.out_bound[i];
      if (is_rounding || error <= largest_error) continue;
      largest_error = error;
      place = i;
    }
    if (!place) continue;
    ++rows_not_close;
    const Discrepancy each = discrepancy_at(expected, *place, true, out[*place]);
    if (each.size > worst.size) worst = each;
  }
  return worst.size > far || 4 * rows_not_close >= std::max<int64_t>(rows, 1) ? std::optional(worst)
                                                                              : std::nullopt;
}

}  // namespace attnlab
