#include "bench/gate/paired.h"

#include <numeric>

#include "core/support/random.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

TEST(Statistics, CoinTailIsTheBinomialSum) {
  EXPECT_NEAR(coin_tail(8, 9), 10.0 / 512, 1e-15);
  EXPECT_NEAR(coin_tail(23, 30), 2804012.0 / (1 << 30), 1e-15);
  EXPECT_NEAR(coin_tail(0, 30), 1, 1e-12);
}

TEST(Statistics, TiesAreNoEvidence) {
  const std::vector<double> samples{0, 0, 0, 1};
  EXPECT_NEAR(sign_test_above(samples, 0), 15.0 / 16, 1e-12);
  EXPECT_NEAR(sign_test_below(samples, 0), 1, 1e-12);
}

TEST(Statistics, HolmStepsDownAndNeverReorders) {
  EXPECT_THAT(holm_adjusted(std::vector{0.01, 0.04, 0.03, 0.005}),
              testing::Pointwise(DoubleNear(1e-12), {0.03, 0.06, 0.06, 0.02}));
}

TEST(Statistics, MedianIntervalUsesTheTabulatedRanks) {
  const auto ranks = [](size_t count) {
    std::vector<double> samples(count);
    std::iota(samples.rbegin(), samples.rend(), 1);
    const Interval interval = median_interval(samples);
    return std::vector{interval.low, interval.high};
  };
  EXPECT_THAT(ranks(9), ElementsAre(2, 8));
  EXPECT_THAT(ranks(30), ElementsAre(10, 21));
  EXPECT_THAT(ranks(5), ElementsAre(-HUGE_VAL, HUGE_VAL));
}

/// Its speed drifts twofold, one run in twenty stalls, and whoever runs second gains 3%.
struct NoisyMachine {
  std::vector<double> slowdowns;
  double spread = 0.03;

  PairedOutcome judge(int64_t seed) const {
    Random random{seed, 1};
    const auto run = [&](bool first) {
      return std::exp(spread * random.normal()) * (random.below(20) == 0 ? 3 : 1) *
             (first ? 1.03 : 1);
    };
    const auto time_pair = [&](const PairRequest& request) {
      const double drift = 1 + random.uniform();
      return PairTimes{drift * run(request.baseline_first),
                       drift * run(!request.baseline_first) * slowdowns[request.row]};
    };
    std::vector<size_t> all(slowdowns.size());
    std::iota(all.begin(), all.end(), 0);
    return judge_pairs(all.size(), {all}, time_pair, {.seed = seed});
  }

  int runs_with_an_alarm(int runs) const {
    int alarms = 0;
    for (int seed = 0; seed < runs; ++seed) {
      PairedOutcome outcome = judge(seed);
      outcome.rows.push_back(outcome.groups[0]);
      alarms +=
          std::ranges::count(outcome.rows, Verdict::regressed, &PairedResult::verdict) > 0 ? 1 : 0;
    }
    return alarms;
  }
};

TEST(Paired, TwoHundredUnchangedRowsRaiseNoAlarm) {
  EXPECT_EQ((NoisyMachine{std::vector(200, 1.0), 0.15}.runs_with_an_alarm(50)), 0);
}

// The worst case that the bound covers. At exactly 1%, 11 alarms in 400 runs have a chance of 0.3%.
TEST(Paired, RowsExactlyAtTheMarginRaiseOnePercentAtMost) {
  std::vector<double> slowdowns(10, 1.05);
  slowdowns.resize(20, 0.98);
  EXPECT_LE(NoisyMachine{slowdowns}.runs_with_an_alarm(400), 10);
}

TEST(Paired, FindsOneSlowRowAmongTwoHundred) {
  NoisyMachine machine{std::vector(200, 1.0)};
  machine.slowdowns[17] = 1.2;
  int found = 0;
  for (int seed = 0; seed < 50; ++seed)
    found += machine.judge(seed).rows[17].verdict == Verdict::regressed ? 1 : 0;
  EXPECT_GE(found, 45);
}

TEST(Paired, MeanFindsABroadLossThatNoRowShows) {
  const PairedOutcome outcome = NoisyMachine{std::vector(2000, 1.045)}.judge(0);
  EXPECT_EQ(std::ranges::count(outcome.rows, Verdict::regressed, &PairedResult::verdict), 0);
  EXPECT_EQ(outcome.groups[0].verdict, Verdict::regressed);
  EXPECT_NEAR(outcome.groups[0].ratio, 1.045, 0.01);
}

TEST(Paired, GivesEachVerdictAndConfirmsOnlyWhatIsOpen) {
  std::vector<int> calls(5), baseline_firsts(5);
  const auto time_pair = [&](const PairRequest& request) {
    ++calls[request.row];
    baseline_firsts[request.row] += request.baseline_first ? 1 : 0;
    const double erratic = request.round % 2 == 0 ? 1.3 : 0.8;
    const double slow_in_the_screen = request.round < 9 ? 2 : 1;
    return PairTimes{1, std::array{1.01, 1.2, 0.5, erratic, slow_in_the_screen}[request.row]};
  };
  std::vector<std::string_view> verdicts;
  for (const PairedResult& row : judge_pairs(5, {}, time_pair).rows)
    verdicts.push_back(name_of(row.verdict));
  EXPECT_THAT(verdicts, ElementsAre("within margin", "regressed", "improved", "inconclusive",
                                    "within margin"));
  EXPECT_THAT(calls, ElementsAre(9, 39, 39, 39, 39));
  EXPECT_NEAR(baseline_firsts[1], 19.5, 9);
}

TEST(Paired, RefusesATimeOfZero) {
  const auto stopped_clock = [](const PairRequest&) { return PairTimes{0, 1}; };
  EXPECT_THROWS(BadInput, judge_pairs(1, {}, stopped_clock), "above 0");
}

}  // namespace
}  // namespace attnlab
