// The words in the rows of a text mask, whose commas may separate entries or mark decimals.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/formats/decimal_marks.h"

namespace attnlab::conformance {

/// All that may stand between two words.
inline constexpr std::string_view mask_gaps = " \t\r\n;[\",";

class MaskWords {
 public:
  using Words = std::vector<std::string>;

  /// Commas separate.
  MaskWords() = default;
  /// Finds out what commas do in these rows. There must be one, and each must have a word.
  explicit MaskWords(std::span<const std::string_view> rows);

  Words as_written(std::string_view row) const;
  /// With decimal points, and a word for each letter of a packed row such as 0110. Throws BadInput
  /// for a number that may have a thousands separator.
  Words of(std::string_view row) const;

 private:
  bool commas_separate_ = true;
  std::optional<DecimalMarks> marks_;  ///< absent if nothing hints at decimal commas
};

std::string_view without_outer_gaps(std::string_view row);

/// A number, or 1 and 0 for true and false.
std::optional<double> entry_in(const std::string& word);

inline bool is_made_of(std::string_view word, std::string_view letters) {
  return word.find_first_not_of(letters) == std::string_view::npos;
}

}  // namespace attnlab::conformance
