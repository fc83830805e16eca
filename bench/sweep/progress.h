#pragma once

#include <chrono>
#include <string>

namespace attnlab {

/// Reports on standard error: one line that is redrawn on a terminal, and a line a point elsewhere.
class Progress {
 public:
  /// Costs are in any unit that is roughly proportional to time.
  Progress(size_t points, double total_cost, bool quiet = false);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void begin(const std::string& label);
  void finish(double cost = 0);
  void begin_rounds(size_t rivals);
  /// For the estimate of the time that is left.
  void add_done(double cost) { done_cost_ += cost; }
  /// A line that stays.
  void note(const std::string& text) const;

 private:
  void show(size_t point, const std::string& text) const;

  size_t points_;
  size_t done_ = 0;
  double total_cost_;
  double done_cost_ = 0;
  bool quiet_;
  bool on_terminal_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace attnlab
