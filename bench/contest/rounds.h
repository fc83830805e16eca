// Times rivals in rounds, in a random order and then in its reverse, until it is clear how they
// stand.
#pragma once

#include <cstdint>
#include <functional>

#include "bench/contest/contest.h"

namespace attnlab {

struct RoundsPlan {
  size_t rivals = 0;
  /// One timing may enter several contests, such as a prefill's and a decode's. There is a flag for
  /// each: whether an open answer in it is worth more rounds.
  std::vector<bool> contests{true};
  /// Exactly so many for every rival. By default those whose standing is open get more.
  std::optional<int> rounds;
  /// Ends the rounds that are optional.
  std::function<bool()> is_out_of_time;
  int64_t seed = 0;  ///< of the orders

  /// For rivals that are split among several runs: the one that each of those runs times.
  std::optional<size_t> yardstick;
  bool yardstick_is_guest = false;
  size_t rivals_elsewhere = 0;
};

/// Runs a rival once, and returns its cost in each contest. Without one it leaves that contest.
using TimeRival = std::function<std::vector<std::optional<double>>(size_t rival)>;

/// If all rivals are equal, any is certainly slower in any contest with a chance of 5% at most.
std::vector<Contest> run_rounds(const RoundsPlan& plan, const TimeRival& time);

/// For `is_out_of_time`: it turns true so long from now.
std::function<bool()> deadline_in(double seconds);

}  // namespace attnlab
