// One cell's date and time of day, in the forms that logs and spreadsheets write.
#pragma once

#include <optional>
#include <string>

#include "serving/traces/trace.h"

namespace attnlab {

struct TimeText {
  std::string date;     ///< as written; empty if there is none
  int64_t minutes = 0;  ///< from midnight in UTC; whole, so that a date adds no rounding error
  double seconds = 0;
  double resolution = 0;     ///< in seconds: what its last digit counts
  bool lacks_hours = false;  ///< as a spreadsheet's 15:46.7 does
};

/// Absent if what follows the date is no time of day. Throws BadInput for a lone 15:46.
std::optional<TimeText> parse_time_text(std::string text);

/// The days from 1970 to a date. Absent if it is none in that order; one that starts with its year
/// in full, or names its month, is the same in every order.
std::optional<int64_t> parse_day(std::string text, TimeFormat order);

/// What the last digit of a number such as 12.50 counts.
double last_digit_of(std::string_view number);

}  // namespace attnlab
