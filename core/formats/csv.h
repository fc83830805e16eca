// RFC 4180, with one addition: text that a spreadsheet would take for a formula is written with a
// leading apostrophe, which the reader takes off again.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace attnlab {

using CsvRecord = std::vector<std::string>;

/// With its line end.
std::string format_csv(std::span<const std::string> record);

/// Whichever of comma, semicolon and tab the first line has most of.
char separator_of(std::string_view text);

/// Leaves out blank lines and a byte-order mark. Throws BadInput for misplaced quotes.
std::vector<CsvRecord> parse_csv(std::string_view text, char separator = ',');

}  // namespace attnlab
