#include "bench/gate/paired.h"

#include <array>
#include <cmath>
#include <set>

#include "bench/contest/estimate.h"
#include "core/support/error.h"
#include "core/support/random.h"

namespace attnlab {
namespace {

/// A row or a group: whatever gets a verdict.
struct Subject {
  std::vector<size_t> rows;
  double margin = 0;  ///< as a log ratio
  // One entry for each round of the latest stage: means of logarithms over the rows.
  std::vector<double> baseline, candidate, ratios;
  PairedResult result;
};

void record_round(Subject& subject, std::span<const PairTimes> times) {
  PairTimes mean;
  for (const size_t row : subject.rows) {
    mean.baseline += std::log(times[row].baseline) / static_cast<double>(subject.rows.size());
    mean.candidate += std::log(times[row].candidate) / static_cast<double>(subject.rows.size());
  }
  subject.baseline.push_back(mean.baseline);
  subject.candidate.push_back(mean.candidate);
  subject.ratios.push_back(mean.candidate - mean.baseline);
}

/// Short of an alarm, which needs the other subjects too.
PairedResult estimate(const Subject& subject) {
  const Interval interval = median_interval(subject.ratios);
  return {
      .verdict = interval.high <= subject.margin ? Verdict::within_margin : Verdict::inconclusive,
      .ratio = std::exp(median(subject.ratios)),
      .interval = {std::exp(interval.low), std::exp(interval.high)},
      .pairs = static_cast<int>(subject.ratios.size()),
      .times = {std::exp(median(subject.baseline)), std::exp(median(subject.candidate))}};
}

class Stages {
 public:
  Stages(size_t rows, const TimePair& time_pair, int64_t seed)
      : times_(rows), time_pair_(time_pair), random_{seed} {}

  /// Rows take turns, so that a burst of noise touches few of any one row's pairs.
  void run(const std::vector<Subject*>& subjects, int pairs) {
    std::set<size_t> rows;
    for (Subject* subject : subjects) {
      *subject = {subject->rows, subject->margin};
      rows.insert(subject->rows.begin(), subject->rows.end());
    }
    for (int pair = 0; pair < pairs; ++pair, ++round_) {
      for (const size_t row : rows) times_[row] = time_row(row);
      for (Subject* subject : subjects) record_round(*subject, times_);
    }
    for (Subject* subject : subjects) subject->result = estimate(*subject);
  }

 private:
  PairTimes time_row(size_t row) {
    const PairTimes times = time_pair_({row, round_, random_.below(2) == 0});
    if (!std::isfinite(std::log(times.baseline) + std::log(times.candidate))) {
      throw BadInput("times must be finite and above 0, got {} and {}", times.baseline,
                     times.candidate);
    }
    return times;
  }

  std::vector<PairTimes> times_;
  const TimePair& time_pair_;
  Random random_;
  int round_ = 0;
};

void raise_alarms(const std::vector<Subject*>& suspects, double level) {
  std::vector<double> slower, faster;
  for (const Subject* subject : suspects) {
    slower.push_back(sign_test_above(subject->ratios, subject->margin));
    faster.push_back(sign_test_below(subject->ratios, -subject->margin));
  }
  slower = holm_adjusted(slower);
  faster = holm_adjusted(faster);
  for (size_t i = 0; i < suspects.size(); ++i) {
    if (slower[i] <= level) suspects[i]->result.verdict = Verdict::regressed;
    if (faster[i] <= level) suspects[i]->result.verdict = Verdict::improved;
  }
}

}  // namespace

std::string_view name_of(Verdict verdict) {
  return std::array{"regressed", "improved", "within margin",
                    "inconclusive"}[static_cast<size_t>(verdict)];
}

PairedOutcome judge_pairs(size_t rows, const std::vector<std::vector<size_t>>& groups,
                          const TimePair& time_pair, const PairedOptions& options) {
  if (options.screen_pairs < 1 || options.confirm_pairs < 1 || options.margin < 0) {
    throw BadInput("each stage needs a pair or more, and the margin must not be negative");
  }
  std::vector<Subject> subjects;
  subjects.reserve(rows + groups.size());
  for (size_t row = 0; row < rows; ++row) subjects.push_back({{row}, std::log1p(options.margin)});
  for (const auto& group : groups) subjects.push_back({group, std::log1p(options.margin / 2)});

  std::vector<Subject*> open;
  open.reserve(subjects.size());
  for (Subject& subject : subjects) open.push_back(&subject);
  Stages stages(rows, time_pair, options.seed);
  stages.run(open, options.screen_pairs);
  std::erase_if(open, [](const Subject* subject) {
    return subject->result.verdict == Verdict::within_margin &&
           std::log(subject->result.ratio) >= -subject->margin;
  });
  // The screen's pairs chose the suspects, so they cannot also be the evidence against them.
  stages.run(open, options.confirm_pairs);
  raise_alarms(open, options.false_alarm);

  PairedOutcome outcome;
  for (size_t i = 0; i < subjects.size(); ++i) {
    (i < rows ? outcome.rows : outcome.groups).push_back(subjects[i].result);
  }
  return outcome;
}

}  // namespace attnlab
