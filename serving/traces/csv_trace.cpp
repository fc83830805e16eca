#include <date/date.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "core/formats/csv.h"
#include "core/support/integer.h"
#include "core/support/text.h"
#include "serving/traces/trace.h"

namespace attnlab {
namespace {

const ColumnNames time_names{"time",     "timestamp", "arrival",      "arrival_time", "time_s",
                             "arrivals", "time_ms",   "timestamp_ms", "arrival_ms"};
const ColumnNames prompt_names{"prompt", "prompt_tokens", "context_tokens", "input_tokens",
                               "input_length"};
const ColumnNames output_names{"output", "output_tokens", "generated_tokens", "completion_tokens",
                               "output_length"};
const ColumnNames session_names{"session", "session_id"};

/// Seconds since 1970 for an ISO 8601 date and time, which may have slashes in its date.
std::optional<double> parse_date(std::string text) {
  using namespace std::chrono_literals;
  if (text.find(':') == std::string::npos) return std::nullopt;
  // The library would overflow on whole seconds of many digits.
  const size_t seconds = text.find(':', text.find(':') + 1) + 1;
  if (std::min(text.find_first_not_of("0123456789", seconds), text.size()) > seconds + 2)
    return std::nullopt;
  std::ranges::replace(text, '/', '-');
  std::ranges::replace(text, 'T', ' ');
  std::ranges::replace(text, ',', '.');
  for (const char* format : {"%F %R:%30S", "%F %R:%30SZ", "%F %R:%30S%Ez"}) {
    std::istringstream stream(text);
    date::fields<std::chrono::nanoseconds> fields;
    std::string* const no_zone_name = nullptr;
    std::chrono::minutes offset{};
    if (!date::from_stream(stream, format, fields, no_zone_name, &offset)) continue;
    if (stream.peek() != EOF) continue;
    const auto& time = fields.tod;
    // The 01 of 01/02/24 is a day or a month. A leap second is the 61st of its minute.
    if (!fields.ymd.ok() || fields.ymd.year() < date::year(100)) break;
    if (time.hours() >= 24h || time.minutes() >= 60min || time.seconds() > 60s) break;
    const auto minute =
        date::sys_seconds(date::sys_days(fields.ymd)) + time.hours() + time.minutes() - offset;
    const std::chrono::duration<double> second = time.seconds() + time.subseconds();
    return (minute.time_since_epoch() + second).count();
  }
  return std::nullopt;
}

class CsvTrace {
 public:
  explicit CsvTrace(std::string_view text)
      : table_(text, std::array{time_names, prompt_names, output_names}) {
    // A unit in another alphabet is lost from the bare name, and must not be taken for seconds.
    const bool is_ascii =
        std::ranges::all_of(heading(time_), [](unsigned char byte) { return byte < 0x80; });
    if (!is_ascii && !bare_name(heading(time_)).ends_with('s')) {
      throw BadInput("the unit of '{}' is not understood: name the column time_s or time_ms",
                     heading(time_));
    }
    table_.use_decimal_points(std::array{time_, prompt_, output_});
  }

  Trace read() {
    Trace trace;
    for (const CsvRow& row : table_.rows) {
      trace.push_back(within(row.place(), [&] { return request(row.cells); }));
    }
    return trace;
  }

 private:
  const std::string& heading(size_t column) const { return table_.header.cells[column]; }

  Request request(const CsvRecord& cells) {
    const auto length = [&](size_t column) {
      const int64_t count =
          within(heading(column), [&] { return parse_integer(without_exponent(cells[column])); });
      require_range(heading(column).c_str(), count, 0, max_position);
      return count;
    };
    Request request{.arrival = within(heading(time_), [&] { return seconds(cells[time_]); }),
                    .prompt_tokens = length(prompt_),
                    .max_new_tokens = length(output_)};
    if (session_ && !cells[*session_].empty()) {
      request.session = number_of(sessions_, cells[*session_]);
    }
    return request;
  }

  double seconds(const std::string& cell) {
    const std::optional<double> date = parse_date(cell);
    double seconds = 0;
    try {
      seconds = date ? *date : parse_real(cell) / (in_milliseconds_ ? 1e3 : 1);
    } catch (const BadInput&) {
      throw BadInput("expected a number or a time such as 2023-11-16 18:17:03.98, got '{}'", cell);
    }
    require_plausible_time(seconds);
    if (!has_dates_) has_dates_ = date.has_value();
    if (*has_dates_ != date.has_value()) throw BadInput("'{}' mixes dates and numbers", cell);
    return seconds;
  }

  CsvTable table_;
  size_t time_ = *table_.find(time_names);
  size_t prompt_ = *table_.find(prompt_names);
  size_t output_ = *table_.find(output_names);
  std::optional<size_t> session_ = table_.find(session_names);
  bool has_mooncakes_headings_ = bare_name(heading(time_)) == "timestamp" &&
                                 bare_name(heading(prompt_)) == "inputlength" &&
                                 bare_name(heading(output_)) == "outputlength";
  bool in_milliseconds_ = has_mooncakes_headings_ || bare_name(heading(time_)).ends_with("ms");
  std::optional<bool> has_dates_;
  std::map<std::string, int64_t> sessions_;
};

}  // namespace

Trace read_csv_trace(std::string_view text) { return CsvTrace(text).read(); }

}  // namespace attnlab
