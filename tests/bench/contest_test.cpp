// The statistics, on made-up times whose truth is known.
#include "bench/contest/estimate.h"
#include "bench/contest/rounds.h"
#include "core/support/random.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

struct Machine {
  double jitter = 0;
  double busy_share = 0;  ///< of the time, in which everything takes twice as long
  double switches = 1;    ///< the chance at each timing that being busy is drawn anew
  double drift = 0;       ///< of the speed at each timing
};

constexpr Machine quiet{.jitter = 0.03};
constexpr Machine bursty{.jitter = 0.05, .busy_share = 0.4, .switches = 0.4};

struct Outcome {
  std::map<size_t, Slowdown> slowdowns;
  std::vector<int> timings;

  bool has_loser() const {
    return std::ranges::any_of(slowdowns,
                               [](const auto& each) { return each.second.is_certain(); });
  }
};

Outcome simulate(const std::vector<double>& costs, const Machine& machine, int affordable_rounds,
                 int64_t seed) {
  Random random{seed, 1};
  Outcome outcome{.timings = std::vector<int>(costs.size())};
  int timings = 0;
  bool is_busy = random.uniform() < machine.busy_share;
  const RoundsPlan plan{
      .rivals = costs.size(),
      .is_out_of_time = [&] { return timings >= affordable_rounds * std::ssize(costs); },
      .seed = seed};
  const Contest contest = run_rounds(plan, [&](size_t rival) -> std::vector<std::optional<double>> {
    if (random.uniform() < machine.switches) is_busy = random.uniform() < machine.busy_share;
    ++outcome.timings[rival];
    return {costs[rival] * (is_busy ? 2 : 1) *
            std::exp(machine.jitter * random.normal() + machine.drift * ++timings)};
  })[0];
  outcome.slowdowns = contest.against(contest.best().value());
  return outcome;
}

int sweeps_with_a_loser(const std::vector<double>& costs, const Machine& machine, int rounds) {
  int count = 0;
  for (int seed = 0; seed < 100; ++seed)
    count += simulate(costs, machine, rounds, seed).has_loser() ? 1 : 0;
  return count;
}

TEST(Estimate, StudentsQuantilesAreThoseOfTheTables) {
  EXPECT_NEAR(student_quantile(0.025, 1), 12.706, 0.001);
  EXPECT_NEAR(student_quantile(0.0005, 2), 31.599, 0.02);
  EXPECT_NEAR(student_quantile(0.005, 10), 3.169, 0.001);
  EXPECT_NEAR(student_quantile(0.0005, 120), 3.373, 0.001);
}

TEST(Estimate, TheTrimmedMeanShrugsOffAFifthOnEachSide) {
  const TrimmedMean mean({-90, -80, 1, 2, 3, 4, 5, 6, 700, 800});
  EXPECT_DOUBLE_EQ(mean.centre, 3.5);
  EXPECT_DOUBLE_EQ(mean.variance, (6 * 6.25 + 2 * 2.25 + 2 * 0.25) / 5);
}

TEST(Rounds, EqualRivalsGetALoserInAtMostOneSweepOfTwenty) {
  const Machine drifting{.jitter = 0.01, .drift = 0.05};
  const Machine flickering{.jitter = 0.002, .busy_share = 0.5};
  for (const Machine& machine : {quiet, bursty, drifting, flickering}) {
    for (const size_t rivals : {2, 3, 6})
      EXPECT_LE(sweeps_with_a_loser(std::vector(rivals, 1.0), machine, 20), 5)
          << rivals << " " << machine.jitter;
  }
}

TEST(Rounds, FindATenthWhenQuietAndThreeTenthsWhenBusy) {
  EXPECT_GE(sweeps_with_a_loser({1, 1.1}, quiet, 40), 95);
  EXPECT_GE(sweeps_with_a_loser({1, 1.3}, bursty, 100), 90);
}

TEST(Rounds, GoToTheRivalsWhoseStandingIsOpen) {
  const Outcome outcome = simulate({5, 1, 1.01}, quiet, 100, 0);
  EXPECT_LE(outcome.timings[0], 4);
  EXPECT_GT(outcome.timings[2], 10);
  EXPECT_LT(outcome.slowdowns.at(0).low, 5);
  EXPECT_GT(outcome.slowdowns.at(0).high, 5);
}

TEST(Rounds, OneHiccupNeitherMovesAnEstimateNorHidesAGap) {
  for (const std::optional<int> rounds : {std::optional(6), std::optional<int>()}) {
    int calls = 0;
    const auto time = [&](size_t rival) {
      return std::vector<std::optional<double>>{
          rival == 2 && calls++ == 1 ? 10 : 1 + 0.3 * static_cast<double>(rival)};
    };
    const auto ranking =
        run_rounds({.rivals = 3, .rounds = rounds, .is_out_of_time = [] { return true; }}, time)[0]
            .ranking();
    EXPECT_NEAR(ranking.at(2).estimate, 1.6, 1e-9);
    EXPECT_EQ(ranking.at(1).is_certain(), !rounds);
  }
}

TEST(Rounds, OneRoundDecidesNothing) {
  const auto time = [](size_t rival) {
    return std::vector<std::optional<double>>{rival == 0 ? 9 : 1};
  };
  const Contest contest = run_rounds({.rivals = 2, .rounds = 1}, time)[0];
  EXPECT_EQ(contest.best(), 1);
  EXPECT_FALSE(contest.against(1).at(0).is_certain());
}

}  // namespace
}  // namespace attnlab
