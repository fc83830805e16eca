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

void Progress::begin(const std::string& label) { show(done_ + 1, label); }

void Progress::begin_rounds(size_t rivals) {
  show(done_, fmt::format("timing {} in rounds", counted(static_cast<int64_t>(rivals), "rival")));
}

void Progress::show(size_t point, const std::string& text) const {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  const std::string left =
      done_cost_ > 0
          ? fmt::format(", {} left",
                        format_duration(elapsed.count() * (total_cost_ / done_cost_ - 1)))
          : "";
  const std::string line = fmt::format("[{}/{}{}] {}", point, points_, left, one_line(text));
  if (on_terminal_) {
    fmt::print(stderr, "{}{}{}{}", erase_line, no_wrap, line, wrap);
  } else {
    note(line);
  }
}

void Progress::finish(double cost) {
  ++done_;
  add_done(cost);
  if (on_terminal_) std::fputs(erase_line, stderr);
}

Progress::~Progress() {
  if (on_terminal_) std::fputs(erase_line, stderr);
}

void Progress::note(const std::string& text) const {
  if (!quiet_) fmt::print(stderr, "{}{}\n", on_terminal_ ? erase_line : "", one_line(text));
}

}  // namespace attnlab
