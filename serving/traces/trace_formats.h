// The readers behind parse_trace. Each gives the requests in the file's order, with its own times
// and hash ids, and throws BadInput with the line.
#pragma once

#include <cmath>

#include "core/support/error.h"
#include "serving/traces/trace.h"

namespace attnlab {

/// Numbers things in the order in which they are first asked for.
template <class Key>
int64_t number_of(std::map<Key, int64_t>& numbers, const Key& key) {
  return numbers.try_emplace(key, std::ssize(numbers)).first->second;
}

/// Beyond this, a clock in double precision could not count a step.
inline void require_plausible_time(double seconds) {
  if (std::abs(seconds) > 1e11) {
    throw BadInput("a time of {:g} s is over 3,000 years: is it in another unit?", seconds);
  }
}

Trace read_csv_trace(std::string_view text);
Trace read_mooncake_trace(std::string_view text);

}  // namespace attnlab
