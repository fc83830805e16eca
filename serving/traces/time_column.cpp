#include "serving/traces/time_column.h"

#include <algorithm>

#include "serving/traces/time_text.h"

namespace attnlab {
namespace {

constexpr double seconds_in_a_day = 86400;
constexpr auto keep_the_times = "save the original's column in the format yyyy-mm-dd hh:mm:ss.000";

bool is_number_text(const std::string& cell) {
  char* end = nullptr;
  std::strtod(cell.c_str(), &end);
  return !cell.empty() && is_blank(end);
}

class TimeColumn {
 public:
  TimeColumn(const CsvTable& table, size_t column, const TimeOptions& options)
      : table_(table), column_(column), options_(options), times_(table.rows.size()) {}

  std::vector<double> read(TimeNumbers numbers) && {
    if (times_.empty()) return {};
    const bool has_numbers = is_number_text(cell(0));
    std::vector<TimeText> texts;
    for (size_t row = 0; row < times_.size(); ++row) {
      at(row, [&] {
        if (!is_number_text(cell(row))) texts.push_back(time_in(row));
        if (is_number_text(cell(row)) != has_numbers)
          throw BadInput("'{}' mixes dates and numbers", cell(row));
        if (has_numbers) times_[row] = parse_real(cell(row));
        if (!has_numbers && (texts[row].date.empty() != texts[0].date.empty() ||
                             texts[row].lacks_hours != texts[0].lacks_hours))
          throw BadInput("'{}' has other parts than the first time, '{}'", cell(row), cell(0));
      });
    }
    require_format_applies(has_numbers, !has_numbers && !texts[0].date.empty());
    if (has_numbers) {
      scale(numbers);
    } else {
      resolution_ = std::ranges::min(texts, {}, &TimeText::resolution).resolution;
      texts[0].date.empty() ? unwrap(texts) : add_days(texts);
    }
    warn_of_ties();
    return std::move(times_);
  }

 private:
  const std::string& cell(size_t row) const { return table_.rows[row].cells[column_]; }

  BadInput complaint(size_t row, std::string_view cause) const {
    return BadInput("{}: {}: {}", table_.rows[row].place(), table_.header.cells[column_], cause);
  }

  /// Like `within`, without formatting the place of every row.
  void at(size_t row, const std::function<void()>& work) const try {
    work();
  } catch (const BadInput& error) {
    throw complaint(row, error.what());
  }

  std::string not_a_time(size_t row) const {
    return fmt::format("expected a number or a time such as 2023-11-16 18:17:03.98, got '{}'",
                       cell(row));
  }

  TimeText time_in(size_t row) {
    const std::optional<TimeText> time = parse_time_text(cell(row));
    const auto reads = [&](TimeFormat order) { return day_of(time->date, order).has_value(); };
    if (!time || is_blank(cell(row)) ||
        (!time->date.empty() && std::ranges::none_of(orders, reads)))
      throw BadInput("{}", not_a_time(row));
    return *time;
  }

  std::optional<int64_t> day_of(const std::string& date, TimeFormat order) {
    const auto [place, is_new] = days_.try_emplace({date, order});
    if (is_new) place->second = parse_day(date, order);
    return place->second;
  }

  void require_format_applies(bool has_numbers, bool has_dates) const {
    if (!options_.format) return;
    const bool is_order = std::ranges::count(orders, *options_.format) > 0;
    if (is_order ? has_dates : has_numbers) return;
    throw BadInput("--time-format {} does not apply: times such as '{}' are not {}",
                   to_text(*options_.format), cell(0), is_order ? "dates" : "numbers");
  }

  void scale(TimeNumbers numbers) {
    // A spreadsheet counts days from 1900. These are the years 2015 to 2039.
    const auto [first, last] = std::ranges::minmax(times_);
    const bool may_be_days = !options_.format && numbers != TimeNumbers::milliseconds &&
                             first >= 42005 && last < 51136 && last - first < 366;
    const bool are_days =
        options_.format == TimeFormat::days || (may_be_days && numbers == TimeNumbers::were_dates);
    if (may_be_days) {
      options_.warn(fmt::format(
          "times such as {} may be seconds or a spreadsheet's days, and are read as {}; "
          "--time-format {} says otherwise",
          cell(0), are_days ? "days" : "seconds", are_days ? "seconds" : "days"));
    } else if (!options_.format &&
               (numbers == TimeNumbers::unstated || numbers == TimeNumbers::were_dates)) {
      options_.warn(fmt::format(
          "'{}' has no unit, and is read as seconds; --time-format ms or seconds says which it is",
          table_.header.cells[column_]));
    }
    const bool are_milliseconds =
        options_.format ? options_.format == TimeFormat::ms : numbers == TimeNumbers::milliseconds;
    double digit = 1;
    for (size_t row = 0; row < times_.size(); ++row) {
      times_[row] =
          are_days ? times_[row] * seconds_in_a_day : times_[row] / (are_milliseconds ? 1e3 : 1);
      at(row, [&] { require_plausible_time(times_[row]); });
      if (are_days) digit = std::min(digit, last_digit_of(cell(row)));
    }
    if (are_days) resolution_ = digit * seconds_in_a_day;
  }

  /// Only the differences count, so an order that the dates leave open matters only if those
  /// differ.
  void add_days(const std::vector<TimeText>& texts) {
    std::vector<TimeFormat> left(orders.begin(), orders.end());
    if (options_.format) left = {*options_.format};
    const auto names = [&] {
      std::vector<std::string> all;
      for (const TimeFormat order : left) all.push_back(to_text(order));
      return join(all, " or ");
    };
    for (size_t row = 0; row < texts.size(); ++row) {
      const auto fails = [&](TimeFormat order) { return !day_of(texts[row].date, order); };
      if (std::ranges::all_of(left, fails)) {
        throw complaint(row, fmt::format("'{}' is no date as {}{}", cell(row), names(),
                                         options_.format ? "" : ", which the earlier ones are"));
      }
      std::erase_if(left, fails);
    }
    for (size_t row = 0; row < texts.size(); ++row) {
      const TimeText& time = texts[row];
      const auto days_on = [&](TimeFormat order) {
        return *day_of(time.date, order) - *day_of(texts[0].date, order);
      };
      for (const TimeFormat order : left) {
        if (days_on(order) == days_on(left[0])) continue;
        throw complaint(row, fmt::format("'{}' after '{}' is ambiguous: give --time-format {}",
                                         cell(row), cell(0), names()));
      }
      const int64_t minutes = *day_of(time.date, left[0]) * 24 * 60 + time.minutes;
      times_[row] = static_cast<double>(minutes * 60) + time.seconds;
    }
  }

  /// For a clock that starts again each hour or day. Only the order of the rows shows when it did.
  void unwrap(const std::vector<TimeText>& texts) {
    const bool lacks_hours = texts[0].lacks_hours;
    const double period = lacks_hours ? 3600 : seconds_in_a_day;
    const char* lost = lacks_hours ? "hours" : "date";
    double turns = 0;
    for (size_t row = 0; row < texts.size(); ++row) {
      times_[row] =
          turns * period + static_cast<double>(texts[row].minutes * 60) + texts[row].seconds;
      if (row == 0 || times_[row] >= times_[row - 1]) continue;
      if (times_[row - 1] - times_[row] <= period / 2) {
        throw complaint(row, fmt::format("'{}' goes back from '{}', and has no {} to show whether "
                                         "it is earlier or later: {}",
                                         cell(row), cell(row - 1), lost, keep_the_times));
      }
      times_[row] += period;
      ++turns;
    }
    options_.warn(fmt::format(
        "times such as {} have no {}, so the rows are taken to be in order and under {} apart",
        cell(0), lost, lacks_hours ? "an hour" : "a day"));
  }

  void warn_of_ties() const {
    if (resolution_ < 0.005) return;
    std::vector<double> sorted = times_;
    std::ranges::sort(sorted);
    const size_t ties = std::ranges::unique(sorted).size();
    if (ties == 0) return;
    options_.warn(fmt::format(
        "the times are only to {:g} s, so {} of {} requests arrive together with another, which "
        "inflates batches and latencies; if a spreadsheet cut them short, {}",
        resolution_, ties, times_.size(), keep_the_times));
  }

  static constexpr std::array orders{TimeFormat::mdy, TimeFormat::dmy, TimeFormat::ymd};

  const CsvTable& table_;
  size_t column_;
  const TimeOptions& options_;
  std::vector<double> times_;
  double resolution_ = 0;  ///< in seconds; 0 for numbers that are no dates
  std::map<std::pair<std::string, TimeFormat>, std::optional<int64_t>> days_;
};

}  // namespace

std::vector<double> read_times(const CsvTable& table, size_t column, TimeNumbers numbers,
                               const TimeOptions& options) {
  return TimeColumn(table, column, options).read(numbers);
}

}  // namespace attnlab
