// The readers behind parse_trace. Each gives the requests in the file's order, with its own times
// and hash ids, and throws BadInput with the line.
#pragma once

#include <cmath>

#include "core/support/error.h"
#include "serving/traces/trace.h"

namespace attnlab {

struct TraceLine {
  int64_t number = 0;
  std::string_view text;
};

/// Beyond this, a clock in double precision could not count a step.
inline void require_plausible_time(double seconds) {
  if (std::abs(seconds) > 1e11) {
    throw BadInput("a time of {:g} s is over 3,000 years: is it in another unit?", seconds);
  }
}

Trace read_csv_trace(std::span<const TraceLine> lines);
Trace read_mooncake_trace(std::span<const TraceLine> lines);

}  // namespace attnlab
