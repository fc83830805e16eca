// A mask as text: printed, or saved by NumPy, pandas or a spreadsheet.
#pragma once

#include <functional>

#include "check/masks/mask_words.h"

namespace attnlab::conformance {

/// Tells a text's entries from its comments and labels. The text must outlive it. Every member
/// throws BadInput.
class MaskText {
 public:
  explicit MaskText(std::string_view text);

  struct Extents {
    int64_t queries = 0;
    int64_t keys = 0;
  };

  /// Gives `take` each entry, row by row. True is 1.
  Extents read(const std::function<void(double)>& take) const;

  /// What was passed over as labels.
  std::vector<std::string> notes() const;
  /// The text as it reads if a first row or column, which was taken for entries, holds labels.
  std::vector<MaskText> other_readings() const;

 private:
  using Words = MaskWords::Words;

  void drop_headings();
  void find_label_columns();
  void require_no_empty_row() const;
  bool are_labels(const Words& numbers, size_t first_row) const;
  /// Of those past the labels. Empty if a row has no other entry.
  Words first_column() const;

  bool is_bracketed_ = false;
  std::vector<std::string_view> rows_;   ///< in brackets, a blank one ends a slice
  std::vector<const char*> empty_rows_;  ///< where those with nothing but separators begin
  MaskWords words_;
  int64_t heading_rows_ = 0;
  std::optional<int64_t> numbered_keys_;  ///< by a header of numbers alone
  size_t label_columns_ = 0;
};

}  // namespace attnlab::conformance
