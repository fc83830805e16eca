#include "core/formats/csv.h"

#include <csv.h>

#include <algorithm>
#include <array>
#include <cstdlib>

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

/// The last record is the one being read.
using Records = std::vector<CsvRecord>;

void add_cell(void* bytes, size_t size, void* records) {
  std::string_view cell(static_cast<const char*>(bytes), size);
  if (cell.starts_with(apostrophe)) cell.remove_prefix(1);
  static_cast<Records*>(records)->back().emplace_back(cell);
}

void end_record(int /*line_end*/, void* records) {
  Records& all = *static_cast<Records*>(records);
  const size_t width = all.back().size();
  all.emplace_back().reserve(width);
}

}  // namespace

std::string format_csv(std::span<const std::string> record) {
  CsvRecord cells(record.size());
  std::ranges::transform(record, cells.begin(), format_cell);
  return join(cells, ",") + "\r\n";
}

char separator_of(std::string_view text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  return std::ranges::max(std::array{',', ';', '\t'}, {},
                          [&](char separator) { return std::ranges::count(line, separator); });
}

std::vector<CsvRecord> parse_csv(std::string_view text, char separator) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  Records records(1);
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
  csv_set_delim(&parser, separator);
  csv_set_space_func(&parser, [](unsigned char letter) { return letter == ' ' ? 1 : 0; });
  const size_t read = csv_parse(&parser, text.data(), text.size(), add_cell, end_record, &records);
  const bool whole = read == text.size() && csv_fini(&parser, add_cell, end_record, &records) == 0;
  csv_free(&parser);
  if (!whole) {
    throw BadInput("line {}: a quote is misplaced or never closed",
                   1 + std::count(text.begin(), text.begin() + read, '\n'));
  }
  records.pop_back();
  return records;
}

}  // namespace attnlab
