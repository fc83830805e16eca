#include "bench/gate/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace attnlab {

double coin_tail(int heads, int tosses) {
  double chance = 0;
  for (int count = heads; count <= tosses; ++count) {
    chance += std::exp(std::lgamma(tosses + 1) - std::lgamma(count + 1) -
                       std::lgamma(tosses - count + 1) - tosses * std::log(2));
  }
  return std::min(chance, 1.0);
}

double sign_test_above(std::span<const double> samples, double threshold) {
  const auto above =
      std::ranges::count_if(samples, [&](double value) { return value > threshold; });
  return coin_tail(static_cast<int>(above), static_cast<int>(samples.size()));
}

double sign_test_below(std::span<const double> samples, double threshold) {
  const auto below =
      std::ranges::count_if(samples, [&](double value) { return value < threshold; });
  return coin_tail(static_cast<int>(below), static_cast<int>(samples.size()));
}

std::vector<double> holm_adjusted(std::span<const double> p_values) {
  std::vector<size_t> order(p_values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return p_values[index]; });
  std::vector<double> adjusted(p_values.size());
  double so_far = 0;
  for (size_t rank = 0; rank < order.size(); ++rank) {
    so_far = std::max(so_far, p_values[order[rank]] * static_cast<double>(order.size() - rank));
    adjusted[order[rank]] = std::min(so_far, 1.0);
  }
  return adjusted;
}

Interval median_interval(std::vector<double> samples) {
  std::ranges::sort(samples);
  const int count = static_cast<int>(samples.size());
  // The median lies above the k-th largest sample only if fewer than k samples are above it.
  int k = 0;
  while (k < count && coin_tail(count - k, count) <= 0.025) ++k;
  if (k == 0) return {-HUGE_VAL, HUGE_VAL};
  return {samples[k - 1], samples[count - k]};
}

}  // namespace attnlab
