#include "core/formats/csv.h"

#include <csv.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/formats/decimal_marks.h"
#include "core/support/text.h"

namespace attnlab {
namespace {

constexpr char apostrophe = '\'';

bool needs_apostrophe(const std::string& cell) {
  if (cell.find_first_of("=+-@\t\r'") != 0) return false;
  char* number_end = nullptr;
  std::strtod(cell.c_str(), &number_end);
  return *number_end != '\0';
}

std::string format_cell(std::string cell) {
  if (needs_apostrophe(cell)) cell.insert(0, 1, apostrophe);
  if (cell.find_first_of(",;\"\r\n") == std::string::npos) return cell;
  std::string quoted(csv_write(nullptr, 0, cell.data(), cell.size()), '\0');
  csv_write(quoted.data(), quoted.size(), cell.data(), cell.size());
  return quoted;
}

/// Feeds libcsv a line at a time, since it does not count lines itself.
class RowParser {
 public:
  /// `text` is what follows `lines_before` lines of the file.
  RowParser(std::string_view text, int64_t lines_before, char separator)
      : rest_(text), lines_read_(lines_before) {
    csv_init(&parser_, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&parser_, separator);
    csv_set_space_func(&parser_, [](unsigned char letter) { return letter == ' ' ? 1 : 0; });
  }
  RowParser(const RowParser&) = delete;
  RowParser& operator=(const RowParser&) = delete;
  ~RowParser() { csv_free(&parser_); }

  bool is_done() const { return rest_.empty(); }

  /// Absent if a quote is misplaced or never closed. A blank line has no cells.
  std::optional<CsvRow> next() {
    CsvRow row{next_line()};
    row.cells.reserve(width_);
    bool in_quotes = false;
    do {
      const std::string_view line = take_line(rest_);
      ++lines_read_;
      if (csv_parse(&parser_, line.data(), line.size(), add_cell, nullptr, &row) < line.size()) {
        return std::nullopt;
      }
      in_quotes ^= std::ranges::count(line, '"') % 2 != 0;
    } while (in_quotes && !is_done());
    if (csv_fini(&parser_, add_cell, nullptr, &row) != 0) return std::nullopt;
    width_ = row.cells.size();
    return row;
  }

  int64_t next_line() const { return lines_read_ + 1; }

 private:
  static void add_cell(void* bytes, size_t size, void* row) {
    std::string_view cell(static_cast<const char*>(bytes), size);
    if (cell.starts_with(apostrophe)) cell.remove_prefix(1);
    static_cast<CsvRow*>(row)->cells.emplace_back(cell);
  }

  csv_parser parser_{};
  std::string_view rest_;
  int64_t lines_read_;
  size_t width_ = 0;  ///< of the last row, as a guess at the next
};

bool is_named(const std::string& heading, const ColumnNames& names) {
  return std::ranges::count(names, bare_name(heading), bare_name) > 0;
}

/// Tries each of the first lines with each separator, and leaves `text` at the header's start.
std::pair<CsvRow, char> find_header(std::string_view& text, std::span<const ColumnNames> needed) {
  constexpr int most_title_lines = 20;
  ColumnNames wanted;
  for (const ColumnNames& names : needed) wanted.push_back(names.front());
  std::string complaint =
      fmt::format("line 1: expected a header with {}, as CSV in UTF-8", join(wanted, ", "));
  size_t fewest_missing = needed.size();
  for (int64_t lines_before = 0, titles = 0; !text.empty() && titles <= most_title_lines;
       ++lines_before) {
    for (const char separator : {',', ';', '\t'}) {
      const CsvRow row = RowParser(text, lines_before, separator).next().value_or(CsvRow{});
      ColumnNames missing;
      for (const ColumnNames& names : needed) {
        const auto matches = [&](const std::string& heading) { return is_named(heading, names); };
        if (std::ranges::none_of(row.cells, matches)) missing.push_back(names.front());
      }
      if (missing.empty()) return {row, separator};
      if (missing.size() >= fewest_missing) continue;
      fewest_missing = missing.size();
      complaint = fmt::format("{}: the header has no '{}' column", row.place(), missing.front());
    }
    titles += is_blank(take_line(text)) ? 0 : 1;
  }
  throw BadInput("{}", complaint);
}

void drop_blank_columns(CsvTable& table) {
  for (int64_t column = std::ssize(table.header.cells) - 1; column >= 0; --column) {
    const auto lacks_it = [&](const CsvRow& row) { return is_blank(row.cells[column]); };
    if (!lacks_it(table.header) || !std::ranges::all_of(table.rows, lacks_it)) continue;
    table.header.cells.erase(table.header.cells.begin() + column);
    for (CsvRow& row : table.rows) row.cells.erase(row.cells.begin() + column);
  }
}

}  // namespace

std::string format_csv(std::span<const std::string> record) {
  CsvRecord cells(record.size());
  std::ranges::transform(record, cells.begin(), format_cell);
  return join(cells, ",") + "\r\n";
}

std::string CsvRow::place() const { return fmt::format("line {}", line); }

CsvTable::CsvTable(std::string_view text, std::span<const ColumnNames> needed) {
  text = without_byte_order_mark(text);
  std::tie(header, separator) = find_header(text, needed);
  const size_t width = header.cells.size();
  const bool ends_mid_line = !text.ends_with('\n') && !text.ends_with('\r');
  for (RowParser parser(text, header.line - 1, separator); !parser.is_done();) {
    const int64_t line = parser.next_line();
    std::optional<CsvRow> row = parser.next();
    if (!row) throw BadInput("line {}: a quote is misplaced or never closed", line);
    CsvRecord& cells = row->cells;
    if (std::ranges::all_of(cells, is_blank)) continue;
    ends_mid_row = parser.is_done() && ends_mid_line && cells.size() < width;
    while (cells.size() > width && is_blank(cells.back())) cells.pop_back();
    if (cells.size() > width) {
      throw BadInput("line {}: it has {} cells, but the header has {}", line, cells.size(), width);
    }
    cells.resize(width);
    if (!std::ranges::equal(cells, header.cells, {}, bare_name, bare_name)) {
      rows.push_back(std::move(*row));
    }
  }
  drop_blank_columns(*this);
}

std::optional<size_t> CsvTable::find(const ColumnNames& names) const {
  std::optional<size_t> found;
  for (size_t column = 0; column < header.cells.size(); ++column) {
    if (!is_named(header.cells[column], names)) continue;
    if (const auto earlier = std::exchange(found, column)) {
      throw BadInput("{}: '{}' and '{}' are both the {} column", header.place(),
                     header.cells[*earlier], header.cells[column], names.front());
    }
  }
  return found;
}

void CsvTable::use_decimal_points(std::span<const size_t> columns) {
  DecimalMarks marks(separator);
  for (const CsvRow& row : rows) {
    for (const size_t column : columns) marks.learn_from(row.cells[column]);
  }
  for (CsvRow& row : rows) {
    for (const size_t column : columns) {
      try {
        marks.use_point(row.cells[column]);
      } catch (const BadInput& error) {  // `within` would format the place of every cell
        throw BadInput("{}: {}: {}", row.place(), header.cells[column], error.what());
      }
    }
  }
}

std::string bare_name(std::string_view heading) {
  std::string name = lower_case(heading);
  // Without its micro sign or Greek mu, a heading in microseconds would say seconds.
  for (const std::string_view micro : {"\u00b5", "\u03bc"}) {
    if (const size_t at = name.find(micro); at != std::string::npos)
      name.replace(at, micro.size(), "u");
  }
  std::erase_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return name;
}

std::string without_exponent(const std::string& cell) {
  if (lower_case(cell).find("e+") == std::string::npos) return cell;
  char* end = nullptr;
  const double value = std::strtod(cell.c_str(), &end);
  return *end == '\0' ? fmt::format("{:.15g}", value) : cell;
}

std::string_view take_line(std::string_view& text) {
  size_t size = std::ranges::find_if(text, [](char each) { return each == '\r' || each == '\n'; }) -
                text.begin();
  size += text.substr(size).starts_with("\r\n") ? 2 : 1;
  const std::string_view line = text.substr(0, size);
  text.remove_prefix(line.size());
  return line;
}

bool is_blank(std::string_view text) {
  return text.find_first_not_of(" \t\r\n") == std::string_view::npos;
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

}  // namespace attnlab
