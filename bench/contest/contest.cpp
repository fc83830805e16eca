#include "bench/contest/contest.h"

#include <algorithm>
#include <cmath>

#include "bench/contest/estimate.h"

namespace attnlab {
namespace {

/// Where its buffers and code happen to lie makes one of two equal rivals this much slower in every
/// round alike. No number of rounds reveals that, so every interval allows for it.
constexpr double lasting_luck = 0.02;

}  // namespace

bool Slowdown::is_open(double finest_margin) const {
  return std::log(high / estimate) > std::max(finest_margin, std::abs(std::log(estimate)) / 2);
}

std::vector<double> Contest::costs_of(size_t rival) const {
  std::vector<double> costs;
  for (const auto& [round, cost] : costs_.at(rival)) costs.push_back(cost);
  return costs;
}

std::vector<double> Contest::log_ratios(size_t rival, size_t reference) const {
  const std::map<int, double>& theirs = costs_.at(reference);
  std::vector<double> ratios;
  for (const auto& [round, cost] : costs_.at(rival)) {
    if (theirs.contains(round)) ratios.push_back(std::log(cost / theirs.at(round)));
  }
  return ratios;
}

// Noise can make three rivals beat each other in a circle, so the lead changes hands only so often.
std::optional<size_t> Contest::best() const {
  std::optional<size_t> leader;
  for (size_t turn = 0; turn <= costs_.size(); ++turn) {
    const std::optional<size_t> challenged = leader;
    double lowest = 0;
    for (const auto& [rival, costs] : costs_) {
      if (rival == guest_) continue;
      const double ratio = challenged ? TrimmedMean(log_ratios(rival, *challenged)).typical : -1;
      if (ratio >= lowest) continue;
      lowest = ratio;
      leader = rival;
    }
    if (leader == challenged) break;
  }
  return leader;
}

std::map<size_t, Slowdown> Contest::against(size_t reference) const {
  std::vector<TrimmedMean> means;
  for (const auto& [rival, costs] : costs_) {
    if (rival != reference) means.emplace_back(log_ratios(rival, reference));
  }
  std::map<size_t, Slowdown> slowdowns{{reference, {}}};
  auto mean = means.begin();
  for (const auto& [rival, costs] : costs_) {
    if (rival == reference) continue;
    const double margin = margin_of_error(*mean, means, doubt_) + lasting_luck;
    slowdowns[rival] = {std::exp(mean->typical),
                        std::exp(std::min(mean->typical, mean->centre) - margin),
                        std::exp(std::max(mean->typical, mean->centre) + margin)};
    ++mean;
  }
  return slowdowns;
}

std::map<size_t, Slowdown> Contest::ranking() const {
  std::map<size_t, Slowdown> slowdowns = against(best().value());
  for (auto& [rival, slowdown] : slowdowns) {
    slowdown.estimate = std::max(slowdown.estimate, 1.0);
    slowdown.high = std::max(slowdown.high, 1.0);
  }
  return slowdowns;
}

}  // namespace attnlab
