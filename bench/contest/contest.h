// Which of several rivals does the same work in the least time. Two rivals are compared only within
// the rounds that both ran in, so whatever slows a whole round down cancels.
#pragma once

#include <map>
#include <optional>
#include <vector>

namespace attnlab {

/// One cost over another, with an interval.
struct Slowdown {
  double estimate = 1;
  double low = 1;
  double high = 1;

  bool is_certain() const { return low > 1; }
  /// Whether the interval reaches further than this margin, and than half the gap.
  bool is_open(double finest_margin) const;
  /// From two slowdowns against one yardstick.
  Slowdown over(const Slowdown& other) const {
    return {estimate / other.estimate, low / other.high, high / other.low};
  }
};

class Contest {
 public:
  /// The truth lies past either end of one interval with a chance of `doubt`. A `guest` is timed
  /// and compared like the rest, but cannot win.
  explicit Contest(double doubt, std::optional<size_t> guest = std::nullopt)
      : doubt_(doubt), guest_(guest) {}

  /// The cost is positive.
  void add(size_t rival, int round, double cost) { costs_[rival][round] = cost; }
  void withdraw(size_t rival) { costs_.erase(rival); }

  bool has(size_t rival) const { return costs_.contains(rival); }
  std::vector<double> costs_of(size_t rival) const;

  std::optional<size_t> best() const;
  /// Of every rival, by its number. `reference` has not withdrawn.
  std::map<size_t, Slowdown> against(size_t reference) const;
  /// The same against best(), with no estimate below 1.
  std::map<size_t, Slowdown> ranking() const;

 private:
  std::vector<double> log_ratios(size_t rival, size_t reference) const;

  double doubt_;
  std::optional<size_t> guest_;
  std::map<size_t, std::map<int, double>> costs_;  ///< by rival, then by round
};

}  // namespace attnlab
