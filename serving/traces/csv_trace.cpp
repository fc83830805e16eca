#include <algorithm>
#include <array>

#include "core/formats/csv.h"
#include "core/support/integer.h"
#include "core/support/text.h"
#include "serving/traces/time_column.h"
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

/// As R, pandas, a database or a spreadsheet writes that there is no value.
bool is_missing(const std::string& cell) {
  constexpr std::array<std::string_view, 6> words{"na", "n/a", "#n/a", "<na>", "nan", "\\n"};
  return means_none(cell) || std::ranges::count(words, lower_case(cell)) > 0;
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

  Trace read(const TimeOptions& options) const {
    const std::vector<double> times = read_times(table_, time_, numbers_in_time_column(), options);
    Trace trace;
    std::map<std::string, int64_t> sessions;
    for (const CsvRow& row : table_.rows) {
      Request request = within(row.place(), [&] { return request_in(row.cells); });
      request.arrival = times[trace.size()];
      if (session_ && !is_missing(row.cells[*session_]))
        request.session = number_of(sessions, row.cells[*session_]);
      trace.push_back(std::move(request));
    }
    return trace;
  }

 private:
  const std::string& heading(size_t column) const { return table_.header.cells[column]; }

  Request request_in(const CsvRecord& cells) const {
    const auto length = [&](size_t column) {
      const int64_t count =
          within(heading(column), [&] { return parse_integer(without_exponent(cells[column])); });
      require_range(heading(column).c_str(), count, 0, max_position);
      return count;
    };
    Request request{.prompt_tokens = length(prompt_), .max_new_tokens = length(output_)};
    if (hash_ids_ && !is_missing(cells[*hash_ids_]))
      request.prefix_ids = parse_hash_ids(cells[*hash_ids_], request.prompt_tokens);
    return request;
  }

  TimeNumbers numbers_in_time_column() const {
    const std::string headings =
        fmt::format("{},{},{}", bare_name(heading(time_)), bare_name(heading(prompt_)),
                    bare_name(heading(output_)));
    const bool is_mooncake = headings == "timestamp,inputlength,outputlength";
    const bool is_azure = headings == "timestamp,contexttokens,generatedtokens";
    if (is_mooncake || bare_name(heading(time_)).ends_with("ms")) return TimeNumbers::milliseconds;
    if (is_azure) return TimeNumbers::were_dates;
    return headings.starts_with("timestamp,") ? TimeNumbers::unstated : TimeNumbers::seconds;
  }

  CsvTable table_;
  size_t time_ = *table_.find(time_names);
  size_t prompt_ = *table_.find(prompt_names);
  size_t output_ = *table_.find(output_names);
  std::optional<size_t> session_ = table_.find(session_names);
  std::optional<size_t> hash_ids_ = table_.find({"hash_ids"});
};

}  // namespace

Trace read_csv_trace(std::string_view text, const TimeOptions& options) {
  return CsvTrace(text).read(options);
}

}  // namespace attnlab
