#include "bench/contest/rounds.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <set>

#include "core/support/random.h"

namespace attnlab {
namespace {

constexpr int rounds_for_all = 4;
constexpr int most_rounds = 200;

/// The chance of a wrong loser is shared among all who might beat each other.
double doubt_for(const RoundsPlan& plan) {
  constexpr double chance_of_a_wrong_loser = 0.05;
  // Each look gives luck another try, though tries so close together count for much less than one.
  const double tries = plan.rounds ? 1 : 10;
  const auto rivals = static_cast<double>(std::max<size_t>(plan.rivals + plan.rivals_elsewhere, 2));
  return chance_of_a_wrong_loser /
         (rivals * (rivals - 1) * static_cast<double>(plan.contests.size()) * tries);
}

/// The margin that is still worth a round. Past the deadline, a wide one gets just enough rounds
/// for one outlier to be trimmed.
double margin_to_reach(const RoundsPlan& plan, int round) {
  if (round < 6 || !plan.is_out_of_time()) return 0.04;
  return round < 8 ? 0.15 : HUGE_VAL;
}

/// The rivals whose slowdown is open, and those that it is measured against.
std::vector<size_t> open_rivals(const RoundsPlan& plan, const std::vector<Contest>& contests,
                                double margin) {
  std::set<size_t> open;
  for (size_t index = 0; index < contests.size(); ++index) {
    const Contest& contest = contests[index];
    if (!plan.contests[index]) continue;
    for (const std::optional<size_t> reference : {contest.best(), plan.yardstick}) {
      if (!reference || !contest.has(*reference)) continue;
      for (const auto& [rival, slowdown] : contest.against(*reference)) {
        // How far it lies from the yardstick says nothing of how close its rivals elsewhere are.
        const Slowdown width{1, 1, slowdown.high / slowdown.estimate};
        if ((reference == plan.yardstick ? width : slowdown).is_open(margin))
          open.insert({rival, *reference});
      }
    }
  }
  return {open.begin(), open.end()};
}

}  // namespace

std::vector<Contest> run_rounds(const RoundsPlan& plan, const TimeRival& time) {
  const Contest empty(doubt_for(plan), plan.yardstick_is_guest ? plan.yardstick : std::nullopt);
  std::vector<Contest> contests(plan.contests.size(), empty);
  std::vector<size_t> order(plan.rivals);
  std::iota(order.begin(), order.end(), 0);
  Random random{plan.seed};
  for (int round = 0; round < plan.rounds.value_or(most_rounds) && !order.empty(); ++round) {
    if (round % 2 == 1) {
      // So that a steady drift, or a gain from coming second, favours no one.
      std::ranges::reverse(order);
    } else {
      if (!plan.rounds && round >= rounds_for_all)
        order = open_rivals(plan, contests, margin_to_reach(plan, round));
      random.shuffle(std::span(order));
    }
    for (const size_t rival : order) {
      const std::vector<std::optional<double>> costs = time(rival);
      for (size_t index = 0; index < contests.size(); ++index) {
        Contest& contest = contests[index];
        const std::optional<double> cost = costs[index];
        if (cost && (round == 0 || contest.has(rival))) {
          contest.add(rival, round, *cost);
        } else {
          contest.withdraw(rival);
        }
      }
    }
  }
  return contests;
}

std::function<bool()> deadline_in(double seconds) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  return [deadline] { return Clock::now() >= deadline; };
}

}  // namespace attnlab
