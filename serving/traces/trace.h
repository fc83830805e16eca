// Requests as a server met them. docs/serving.md gives the formats.
#pragma once

#include <array>
#include <cmath>
#include "core/formats/file.h"
#include "core/support/error.h"
#include "serving/scheduler.h"

namespace attnlab {

/// In the order of arrival, which starts at 0. Each id is the request's index. Sessions and prefix
/// ids are numbered from 0, and a prefix id stands for the whole prompt up to the end of its
/// tokens.
using Trace = std::vector<Request>;

/// As in Mooncake's hash_ids.
inline constexpr int64_t tokens_per_prefix_id = 512;
inline constexpr int64_t max_trace_bytes = 256 << 20;
inline constexpr int64_t max_generated_requests = 10'000'000;

/// What a CSV's times are, where the file cannot show it: dates in an order, or numbers in a unit.
enum class TimeFormat { mdy, dmy, ymd, days, seconds, ms };
constexpr std::array<const char*, 6> choices(TimeFormat /*value*/) {
  return {"mdy", "dmy", "ymd", "days", "seconds", "ms"};
}

struct TimeOptions {
  std::optional<TimeFormat> format;
  /// Hears of what was assumed about the times, and of precision that they have lost.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
};

/// CSV, or JSON Lines if it starts with a brace. Throws BadInput with the line and the cause.
Trace parse_trace(std::string_view text, const TimeOptions& options = {});
Trace load_trace(const Path& path, const TimeOptions& options = {});

struct GeneratorOptions {
  int64_t mean_prompt = 512;
  int64_t mean_output = 64;
  int64_t sessions = 0;  ///< that the requests are dealt among; 0: each stands alone
};

/// Poisson arrivals, one a second, with log-normal lengths. More requests extend the same trace.
Trace generate_trace(const GeneratorOptions& options, int64_t requests, int64_t seed);

/// Stretches the arrival times to a mean rate. Requests that all come at once are spaced evenly.
void set_rate(Trace& trace, double requests_per_second);

// The readers behind parse_trace. Each gives the requests in the file's order, with its own times
// and hash ids, and throws BadInput with the line.

/// From a JSON list of Mooncake's.
PrefixIds parse_hash_ids(std::string_view text, int64_t prompt_tokens);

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

Trace read_csv_trace(std::string_view text, const TimeOptions& options);
Trace read_mooncake_trace(std::string_view text);

}  // namespace attnlab
