#include "bench/sweep/finished_rows.h"

#include <algorithm>

namespace attnlab {

std::optional<size_t> unbeaten_best(const Contest& contest, const EarlierRows& earlier,
                                    const FinishedRows& finished) {
  if (earlier.empty()) return std::nullopt;
  const Row& first = *earlier.begin()->second;
  Contest among_new = contest;
  std::optional<size_t> best;
  for (const auto& [rival, row] : earlier) {
    if (!slowdown_between(*row, first)) return std::nullopt;
    if (is_best(*row)) best = rival;
    among_new.withdraw(rival);
  }
  const auto is_their_best = [&](const auto& entry) {
    const Row& row = entry.second;
    return is_best(row) && slowdown_between(row, first) && workload_key(row) == workload_key(first);
  };
  // Their best is still in the file, but not in this sweep.
  if (!best && std::ranges::any_of(finished, is_their_best)) return std::nullopt;
  if (!best) best = among_new.best();
  const auto is_faster = [](const auto& entry) { return entry.second.high < 1; };
  return best && std::ranges::none_of(contest.against(*best), is_faster) ? best : std::nullopt;
}

std::optional<std::string> stale_time(const Row& stored, const Row& now) {
  constexpr double most_drift = 1.5;
  if (!is_timed(stored) || stored[column::phase] == Phase::append) return std::nullopt;
  const double ratio = now[column::time_us] / stored[column::time_us];
  if (std::max(ratio, 1 / ratio) < most_drift) return std::nullopt;
  return fmt::format(
      "it now takes {:.2f} times its stored time, which stays; compare rows by slowdown", ratio);
}

}  // namespace attnlab
