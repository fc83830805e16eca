// RFC 4180, with one addition: text that a spreadsheet would take for a formula is written with a
// leading apostrophe, which the reader takes off again.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace attnlab {

using CsvRecord = std::vector<std::string>;

/// With its line end.
std::string format_csv(std::span<const std::string> record);

struct CsvRow {
  std::int64_t line = 0;  ///< where it starts in the file, from 1
  CsvRecord cells;

  /// "line 3", to put in front of a complaint.
  std::string place() const;
};

/// The names that a column goes by. Messages use the first.
using ColumnNames = std::vector<std::string>;

/// A table as attnlab, a person or a spreadsheet saved it: with commas, semicolons or tabs between
/// its cells, and maybe with a title, blank rows and columns, or its header repeated where files
/// were joined. Every function throws BadInput with the line and the cause.
struct CsvTable {
  /// The header is the first line that has all the `needed` columns.
  CsvTable(std::string_view text, std::span<const ColumnNames> needed);

  /// The column with one of these names, compared as bare_name. Throws if there are two.
  std::optional<size_t> find(const ColumnNames& names) const;

  /// Writes the numbers in these columns with a decimal point, as DecimalMarks does.
  void use_decimal_points(std::span<const size_t> columns);

  char separator = ',';
  CsvRow header;
  std::vector<CsvRow> rows;   ///< each as wide as the header
  bool ends_mid_row = false;  ///< the last row lacks cells and a line end
};

/// In lower case, without blanks and punctuation.
std::string bare_name(std::string_view heading);

/// "4808" for a spreadsheet's "4.808E+03". Any other text stays as it is.
std::string without_exponent(const std::string& cell);

/// Takes the first line off `text`, with its end: LF, CR or both.
std::string_view take_line(std::string_view& text);
bool is_blank(std::string_view text);
std::string_view without_byte_order_mark(std::string_view text);

}  // namespace attnlab
