// Decides whether a candidate is slower than a baseline, from pairs of times. It knows nothing of
// kernels or processes. docs/gate.md explains the method.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "bench/gate/statistics.h"

namespace attnlab {

enum class Verdict { regressed, improved, within_margin, inconclusive };

std::string_view name_of(Verdict verdict);

struct PairedOptions {
  double margin = 0.05;       ///< of a row; that of a group's geometric mean is half of it
  double false_alarm = 0.01;  ///< a bound on the chance that anything within its margin "regressed"
  int screen_pairs = 9;
  int confirm_pairs = 30;
  std::int64_t seed = 0;  ///< of the order within each pair
};

struct PairRequest {
  size_t row = 0;
  /// From 0, through the screen and then the confirmation. A round times its rows once, in order.
  int round = 0;
  bool baseline_first = true;
};

/// In any one unit, and above 0.
struct PairTimes {
  double baseline = 0;
  double candidate = 0;
};

/// Times both sides back to back, in the order that is asked for.
using TimePair = std::function<PairTimes(const PairRequest&)>;

/// From the pairs that decided it: the confirmation's, if there was one.
struct PairedResult {
  Verdict verdict = Verdict::inconclusive;
  double ratio = 1;   ///< the median of candidate over baseline
  Interval interval;  ///< of that median, at 95%
  int pairs = 0;
  PairTimes times;  ///< each side's median; for a group, of its geometric mean
};

struct PairedOutcome {
  std::vector<PairedResult> rows;
  std::vector<PairedResult> groups;
};

/// Screens every row, and the geometric mean of each group of rows. Whatever the screen cannot
/// clear is decided on fresh pairs, once.
PairedOutcome judge_pairs(size_t rows, const std::vector<std::vector<size_t>>& groups,
                          const TimePair& time_pair, const PairedOptions& options = {});

}  // namespace attnlab
