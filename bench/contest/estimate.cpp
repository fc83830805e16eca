#include "bench/contest/estimate.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace attnlab {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

double relative_spread(const std::vector<double>& values) {
  const double middle = median(values);
  std::vector<double> distances(values.size());
  std::ranges::transform(values, distances.begin(),
                         [&](double value) { return std::abs(value - middle); });
  return median(distances) / middle;
}

// With t = sqrt(freedom) / tan(angle), the density is proportional to sin(angle)^(freedom - 1).
double student_quantile(double chance, double degrees_of_freedom) {
  constexpr int slices = 1000;
  constexpr double width = std::numbers::pi / 2 / slices;
  const double whole =
      std::sqrt(std::numbers::pi) *
      std::exp(std::lgamma(degrees_of_freedom / 2) - std::lgamma((degrees_of_freedom + 1) / 2));
  double left = chance * whole;
  for (int slice = 0; slice < slices; ++slice) {
    const double area = std::pow(std::sin((slice + 0.5) * width), degrees_of_freedom - 1) * width;
    if (area >= left)
      return std::sqrt(degrees_of_freedom) / std::tan((slice + left / area) * width);
    left -= area;
  }
  return 0;
}

TrimmedMean::TrimmedMean(std::vector<double> samples) {
  std::ranges::sort(samples);
  // Cutting much from few samples would leave too little to show the noise.
  const size_t count = samples.size();
  const size_t cut = count < 8 ? 0 : count < 24 ? count / 5 : count / 3;
  const std::span<const double> middle(&samples[cut], count - 2 * cut);
  const auto mean_of = [](std::span<const double> values) {
    return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
  };
  centre = mean_of(middle);
  typical = cut > 0 ? centre : median(samples);
  kept = static_cast<double>(middle.size());
  if (kept < 2) return;

  for (double& sample : samples) sample = std::clamp(sample, middle.front(), middle.back());
  const double clamped_mean = mean_of(samples);
  for (const double sample : samples) variance += std::pow(sample - clamped_mean, 2) / freedom();
}

double margin_of_error(const TrimmedMean& mean, std::span<const TrimmedMean> all, double chance) {
  if (mean.freedom() == 0) return HUGE_VAL;
  double squares = 0;
  double freedom = 0;
  for (const TrimmedMean& each : all) {
    squares += each.variance * each.freedom();
    freedom += each.freedom();
  }
  // The others may be noisier or calmer by nature, so they weigh no more than a few samples.
  constexpr double most_borrowed = 6;
  const double borrowed = std::min((freedom - mean.freedom()) / 2, most_borrowed);
  const double total = mean.freedom() + borrowed;
  const double blended = (mean.variance * mean.freedom() + squares / freedom * borrowed) / total;
  return student_quantile(chance, total) * std::sqrt(std::max(mean.variance, blended) / mean.kept);
}

}  // namespace attnlab
