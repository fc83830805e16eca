#include "bench/sweep/progress.h"

#include <unistd.h>

#include <cmath>
#include <cstdio>

#include "core/support/text.h"

namespace attnlab {
namespace {

constexpr auto erase_line = "\r\x1b[K";
// A line that wrapped could not be redrawn.
constexpr auto no_wrap = "\x1b[?7l";
constexpr auto wrap = "\x1b[?7h";

std::string format_duration(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::ceil(seconds));
  if (seconds < 6000) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

Progress::Progress(size_t points, double total_cost, bool quiet)
    : points_(points),
      total_cost_(total_cost),
      quiet_(quiet),
      on_terminal_(!quiet && isatty(STDERR_FILENO) != 0) {}

void Progress::begin(const std::string& label) {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  const std::string left =
      done_cost_ > 0
          ? fmt::format(", {} left",
                        format_duration(elapsed.count() * (total_cost_ / done_cost_ - 1)))
          : "";
  const std::string line = fmt::format("[{}/{}{}] {}", done_ + 1, points_, left, one_line(label));
  if (on_terminal_) {
    fmt::print(stderr, "{}{}{}{}", erase_line, no_wrap, line, wrap);
  } else {
    note(line);
  }
}

void Progress::finish(double cost) {
  ++done_;
  done_cost_ += cost;
  if (on_terminal_) fmt::print(stderr, "{}", erase_line);
}

void Progress::note(const std::string& text) const {
  if (!quiet_) fmt::print(stderr, "{}{}\n", on_terminal_ ? erase_line : "", one_line(text));
}

}  // namespace attnlab
