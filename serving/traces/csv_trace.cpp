#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

#include "core/formats/csv.h"
#include "core/support/integer.h"
#include "core/support/text.h"
#include "serving/traces/trace_formats.h"

namespace attnlab {
namespace {

enum Field { time_field, prompt_field, output_field, session_field, field_count };

/// In the order of Field. Case, blanks and punctuation do not count.
const std::array<std::vector<std::string>, field_count> column_names{{
    {"time", "timestamp", "arrival", "arrivaltime", "times", "arrivals", "timems", "timestampms",
     "arrivalms"},
    {"prompt", "prompttokens", "contexttokens", "inputtokens", "inputlength"},
    {"output", "outputtokens", "generatedtokens", "completiontokens", "outputlength"},
    {"session", "sessionid"},
}};

std::string bare_name(const std::string& heading) {
  std::string name = lower_case(heading);
  std::erase_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return name;
}

struct TraceHeader {
  char separator = ',';
  CsvRecord headings;
  std::array<std::optional<size_t>, field_count> columns;
};

/// Takes one record off the front of `lines`: more than one line, if a quoted cell goes on.
CsvRecord take_record(std::span<const TraceLine>& lines, char separator) {
  std::string text;
  int64_t quotes = 0;
  do {
    text += fmt::format("{}\n", lines.front().text);
    quotes += std::ranges::count(lines.front().text, '"');
    lines = lines.subspan(1);
  } while (quotes % 2 != 0 && !lines.empty());
  try {
    std::vector<CsvRecord> records = parse_csv(text, separator);
    return records.empty() ? CsvRecord{} : std::move(records.front());
  } catch (const BadInput&) {  // its line number counts from this record
    throw BadInput("a quote is misplaced or never closed");
  }
}

/// Absent for a line with none of the columns, such as a title.
std::optional<TraceHeader> take_header(std::span<const TraceLine>& lines) {
  TraceHeader header{.separator = separator_of(lines.front().text)};
  header.headings = take_record(lines, header.separator);
  for (size_t column = 0; column < header.headings.size(); ++column) {
    for (size_t field = 0; field < field_count; ++field) {
      if (std::ranges::count(column_names[field], bare_name(header.headings[column])) == 0) {
        continue;
      }
      if (const auto earlier = std::exchange(header.columns[field], column)) {
        throw BadInput("'{}' and '{}' are both the {} column", header.headings[*earlier],
                       header.headings[column], column_names[field].front());
      }
    }
  }
  if (header.columns == TraceHeader{}.columns) return std::nullopt;
  for (const Field field : {time_field, prompt_field, output_field}) {
    if (header.columns[field]) continue;
    throw BadInput("the header has no '{}' column", column_names[field].front());
  }
  return header;
}

/// Seconds since 1970 for an ISO 8601 date and time; absent for text that does not start like one.
std::optional<double> parse_date(const std::string& text) {
  int year = 0, hour = 0, minute = 0, used = 0;
  unsigned month = 0, day = 0;
  double second = 0;
  if (std::sscanf(text.c_str(), "%4d%*1[-/]%2u%*1[-/]%2u%*1[ T]%2d:%2d:%lf%n", &year, &month, &day,
                  &hour, &minute, &second, &used) != 6) {
    return std::nullopt;
  }
  const std::string zone = text.substr(used);
  int zone_hours = 0, zone_minutes = 0;
  char beyond = 0;
  const bool has_offset =
      zone.find_first_of("+-") == 0 &&
      std::sscanf(zone.c_str() + 1, "%2d:%2d%c", &zone_hours, &zone_minutes, &beyond) == 2;
  const auto date = std::chrono::year(year) / std::chrono::month(month) / std::chrono::day(day);
  const bool on_clock =
      hour >= 0 && hour < 24 && minute >= 0 && minute < 60 && second >= 0 && second < 61;
  if (!date.ok() || !on_clock || !(zone.empty() || zone == "Z" || has_offset)) return std::nullopt;
  const int offset = (zone.starts_with('-') ? -1 : 1) * (60 * zone_hours + zone_minutes);
  const int64_t days = std::chrono::sys_days(date).time_since_epoch().count();
  return static_cast<double>(((days * 24 + hour) * 60 + minute - offset) * 60) + second;
}

/// Also as a spreadsheet's 4.808E+03. Not as 4.808, which may be thousands.
int64_t parse_count(const std::string& cell) {
  if (cell.find("E+") == std::string::npos && cell.find("e+") == std::string::npos) {
    return parse_integer(cell);
  }
  return parse_integer(fmt::format("{:.15g}", parse_real(cell)));
}

class RowReader {
 public:
  explicit RowReader(TraceHeader header)
      : header_(std::move(header)),
        in_milliseconds_(bare_name(heading(time_field)).ends_with("ms")) {}

  Request read(const CsvRecord& record) {
    const auto filled = [](const std::string& cell) { return !cell.empty(); };
    const size_t width = header_.headings.size();
    if (record.size() > width && std::any_of(record.begin() + width, record.end(), filled)) {
      throw BadInput("it has {} cells, but the header has {}", record.size(), width);
    }
    const auto cell = [&](Field field) {
      const size_t column = header_.columns[field].value_or(record.size());
      return column < record.size() ? record[column] : "";
    };
    const auto length = [&](Field field) {
      const int64_t count = within(heading(field), [&] { return parse_count(cell(field)); });
      require_range(heading(field).c_str(), count, 0, max_position);
      return count;
    };
    Request request{.arrival = within(heading(time_field), [&] { return time(cell(time_field)); }),
                    .prompt_tokens = length(prompt_field),
                    .max_new_tokens = length(output_field)};
    if (const std::string name = cell(session_field); !name.empty()) {
      request.session = sessions_.try_emplace(name, std::ssize(sessions_)).first->second;
    }
    return request;
  }

 private:
  const std::string& heading(Field field) const {
    return header_.headings[*header_.columns[field]];
  }

  double time(const std::string& cell) {
    std::string text = cell;
    // Where commas do not part the cells, they are decimal marks.
    if (header_.separator == ';') std::ranges::replace(text, ',', '.');
    const std::optional<double> date = parse_date(text);
    double seconds = 0;
    try {
      seconds = date ? *date : parse_real(text) / (in_milliseconds_ ? 1e3 : 1);
    } catch (const BadInput&) {
      throw BadInput("expected a number or a time such as 2023-11-16 18:17:03.98, got '{}'", cell);
    }
    require_plausible_time(seconds);
    if (!has_dates_) has_dates_ = date.has_value();
    if (*has_dates_ != date.has_value()) throw BadInput("'{}' mixes dates and numbers", cell);
    return seconds;
  }

  TraceHeader header_;
  bool in_milliseconds_;
  std::optional<bool> has_dates_;
  std::map<std::string, int64_t> sessions_;
};

}  // namespace

Trace read_csv_trace(std::span<const TraceLine> lines) {
  constexpr int most_title_lines = 10;
  const int64_t first_line = lines.front().number;
  const auto place = [&] { return fmt::format("line {}", lines.front().number); };
  std::optional<TraceHeader> header;
  for (int tried = 0; !header && !lines.empty() && tried <= most_title_lines; ++tried) {
    header = within(place(), [&] { return take_header(lines); });
  }
  if (!header) {
    throw BadInput("line {}: expected a header with time, prompt and output, or a JSON object",
                   first_line);
  }
  RowReader reader(*header);
  Trace trace;
  while (!lines.empty()) {
    within(place(), [&] {
      const CsvRecord record = take_record(lines, header->separator);
      if (!std::ranges::all_of(record, &std::string::empty)) trace.push_back(reader.read(record));
    });
  }
  return trace;
}

}  // namespace attnlab
