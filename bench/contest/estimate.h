// The centre of a few noisy samples, and how far from it the truth may lie.
#pragma once

#include <span>
#include <vector>

namespace attnlab {

double median(std::vector<double> values);

/// The median distance from the median, relative to it.
double relative_spread(const std::vector<double>& values);

/// What Student's t exceeds with the given chance.
double student_quantile(double chance, double degrees_of_freedom);

/// The mean without the highest and lowest samples, so that bursts of noise do not move it. Its
/// error follows Student's t closely (Tukey and McLaughlin, 1963).
struct TrimmedMean {
  /// Needs at least one sample.
  explicit TrimmedMean(std::vector<double> samples);

  double centre = 0;
  double typical = 0;   ///< the centre, or the median of samples that are too few to trim
  double kept = 0;      ///< samples
  double variance = 0;  ///< that of the centre, times `kept`

  double freedom() const { return kept - 1; }
};

/// How far the truth may lie to one side of `mean`, but for the given chance. A few samples can
/// agree by luck, so the noise counts as no less than `all` suggest: means that were measured
/// beside it, itself included.
double margin_of_error(const TrimmedMean& mean, std::span<const TrimmedMean> all, double chance);

}  // namespace attnlab
