#include "serving/traces/time_text.h"

#include <date/date.h>

#include <algorithm>
#include <iterator>
#include <sstream>

namespace attnlab {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

/// Takes `suffix` off the text, with the blanks before it.
bool take_suffix(std::string& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.resize(text.size() - suffix.size());
  // Newer locales put a space that does not break before AM and PM.
  for (const std::string_view blank : {"\u202f", "\u00a0"}) {
    if (text.ends_with(blank)) text.resize(text.size() - blank.size());
  }
  text.erase(text.find_last_not_of(' ') + 1);
  return true;
}

/// From H:MM or H:MM:SS.fff, with AM, PM or a zone after it.
bool parse_clock(std::string text, TimeText& time) {
  using namespace std::chrono_literals;
  if (!take_suffix(text, "utc")) take_suffix(text, "z");
  const bool is_pm = take_suffix(text, "pm") || take_suffix(text, "p.m.");
  const bool has_12_hours = is_pm || take_suffix(text, "am") || take_suffix(text, "a.m.");
  const size_t zone = std::min(text.find_first_of("+-"), text.size());
  const size_t second_colon = text.find(':', text.find(':') + 1);
  const bool has_seconds = second_colon < zone;
  // The library would overflow on whole seconds of many digits.
  if (has_seconds &&
      std::min(text.find_first_not_of(decimal_digits, second_colon + 1), zone) > second_colon + 3)
    return false;
  time.resolution = has_seconds ? last_digit_of(std::string_view(text).substr(0, zone)) : 60;

  std::istringstream stream(text);
  std::string format = has_seconds ? "%R:%30S" : "%R";
  if (zone < text.size())
    format += text.size() == zone + 5 && text[zone + 2] != ':' ? " %z" : " %Ez";
  date::fields<std::chrono::nanoseconds> fields;
  std::string* const no_zone_name = nullptr;
  std::chrono::minutes offset{};
  if (!date::from_stream(stream, format.c_str(), fields, no_zone_name, &offset)) return false;
  const auto& clock = fields.tod;
  // A leap second is the 61st of its minute.
  if (stream.peek() != EOF || clock.hours() >= (has_12_hours ? 13h : 24h) ||
      clock.minutes() >= 60min || clock.seconds() > 60s)
    return false;
  const auto hours = has_12_hours ? clock.hours() % 12 + (is_pm ? 12h : 0h) : clock.hours();
  time.minutes = (hours + clock.minutes() - offset).count();
  time.seconds = std::chrono::duration<double>(clock.seconds() + clock.subseconds()).count();
  return true;
}

}  // namespace

std::optional<TimeText> parse_time_text(std::string text) {
  text = lower_case(text);
  const size_t colon = text.find(':');
  if (colon == std::string::npos) return TimeText{.date = text, .resolution = 86400};
  const size_t start = colon == 0 ? 0 : text.find_last_not_of(decimal_digits, colon - 1) + 1;
  std::string clock = text.substr(start);
  std::ranges::replace(clock, ',', '.');
  text.resize(start);
  TimeText time{.date = text.substr(0, text.find_last_not_of(" ,t") + 1)};
  if (time.date.empty() && start > 0) return std::nullopt;

  const bool has_two_parts = std::ranges::count(clock, ':') == 1 &&
                             clock.find_first_not_of("0123456789:.") == std::string::npos;
  time.lacks_hours = time.date.empty() && has_two_parts;
  if (time.lacks_hours && clock.find('.') == std::string::npos) {
    throw BadInput(
        "'{}' may be hours and minutes, or minutes and seconds: save the column in the format "
        "yyyy-mm-dd hh:mm:ss.000",
        clock);
  }
  if (!parse_clock(time.lacks_hours ? "0:" + clock : clock, time)) return std::nullopt;
  return time;
}

std::optional<int64_t> parse_day(std::string text, TimeFormat order) {
  const bool has_dots = text.find('.') != std::string::npos;
  std::ranges::replace_if(
      text, [](char letter) { return std::string_view("/.-,").find(letter) != std::string::npos; },
      ' ');
  const bool starts_with_year = text.find_first_not_of(decimal_digits) > 2;
  const bool ends_with_year = text.size() - text.find_last_not_of(decimal_digits) > 3;
  const std::string year = ends_with_year ? "%Y" : "%y";
  std::vector<std::string> formats{"%d %b " + year, "%b %d " + year};
  if (starts_with_year) {
    formats = {"%Y %m %d", "%Y %b %d"};
  } else if (order == TimeFormat::dmy) {
    formats.push_back("%d %m " + year);
  } else if (order == TimeFormat::ymd) {
    formats.emplace_back("%y %m %d");
  } else if (!has_dots) {  // no country writes the month first with dots
    formats.push_back("%m %d " + year);
  }
  // A blank in a format also matches none, which would split a number.
  std::istringstream words(text);
  if (std::distance(std::istream_iterator<std::string>(words), {}) != 3) return std::nullopt;
  for (const std::string& format : formats) {
    std::istringstream stream(text);
    date::year_month_day day{};
    if (date::from_stream(stream, format.c_str(), day) && stream.peek() == EOF && day.ok() &&
        day.year() >= date::year(100))
      return date::sys_days(day).time_since_epoch().count();
  }
  return std::nullopt;
}

double last_digit_of(std::string_view number) {
  const size_t point = std::min(number.find('.'), number.size());
  const size_t end = std::min(number.find_first_not_of(decimal_digits, point + 1), number.size());
  return end > point ? std::pow(10.0, 1 - static_cast<double>(end - point)) : 1;
}

}  // namespace attnlab
