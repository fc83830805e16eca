#pragma once

#include <set>
#include <string>
#include <string_view>

namespace attnlab {

/// Finds out from a file's numbers whether they have decimal points or commas.
class DecimalMarks {
 public:
  /// `separator` stands between the file's cells.
  explicit DecimalMarks(char separator) : usual_(separator == ';' ? ',' : '.') {}

  void learn_from(std::string_view cell);

  /// Writes a number with a decimal point. Throws BadInput for one like 1,234 unless the other
  /// numbers, or else the separator, show that its mark is the decimal mark.
  void use_point(std::string& cell) const;

 private:
  char usual_;  ///< spreadsheets separate with semicolons where the comma is taken
  std::set<char> seen_;
};

}  // namespace attnlab
