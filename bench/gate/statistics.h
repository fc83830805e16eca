// Tests that assume nothing of the noise's shape, only that the samples are independent.
#pragma once

#include <span>
#include <vector>

namespace attnlab {

/// The chance of at least `heads` in `tosses` of a fair coin.
double coin_tail(int heads, int tosses);

/// The one-sided sign test's p-value for "the median is above `threshold`". Ties count against it.
double sign_test_above(std::span<const double> samples, double threshold);
double sign_test_below(std::span<const double> samples, double threshold);

/// Holm's correction. Rejecting each hypothesis whose adjusted p-value is at most `level` rejects
/// any true one with a chance of at most `level`, however they depend on each other.
std::vector<double> holm_adjusted(std::span<const double> p_values);

struct Interval {
  double low = 0;
  double high = 0;
};

/// Two of the samples that hold the true median between them with a chance of 95% or more. With
/// fewer than six there are none, and it is infinite.
Interval median_interval(std::vector<double> samples);

}  // namespace attnlab
