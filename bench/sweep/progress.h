#pragma once

#include <chrono>
#include <string>

namespace attnlab {

/// Reports on standard error: one line that is redrawn on a terminal, and a line a point elsewhere.
class Progress {
 public:
  /// Costs are in any unit that is roughly proportional to time.
  Progress(size_t points, double total_cost, bool quiet = false);

  void begin(const std::string& label);
  void finish(double cost);
  /// A line that stays.
  void note(const std::string& text) const;

 private:
  size_t points_;
  size_t done_ = 0;
  double total_cost_;
  double done_cost_ = 0;
  bool quiet_;
  bool on_terminal_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace attnlab
