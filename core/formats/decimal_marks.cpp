#include "core/formats/decimal_marks.h"

#include <algorithm>
#include <optional>

#include "core/support/error.h"

namespace attnlab {
namespace {

/// The point or comma in a number such as -12,5 or 1.5E+03.
struct DecimalMark {
  size_t place = 0;
  bool may_group_thousands = false;
};

/// Absent unless the cell is a number with exactly one mark.
std::optional<DecimalMark> mark_in(std::string_view cell) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  const size_t start = cell.starts_with('+') || cell.starts_with('-') ? 1 : 0;
  const size_t place = std::find_if_not(cell.begin() + start, cell.end(), is_digit) - cell.begin();
  if (place == cell.size() || (cell[place] != '.' && cell[place] != ',')) return {};
  const std::string_view tail = cell.substr(place + 1);
  const bool only_digits = std::ranges::all_of(tail, is_digit);
  if (!only_digits && tail.find_first_not_of("0123456789eE+-") != std::string_view::npos) return {};
  const bool leads_a_group = place > start && place - start <= 3 && cell[start] != '0';
  return DecimalMark{place, leads_a_group && only_digits && tail.size() == 3};
}

}  // namespace

void DecimalMarks::learn_from(std::string_view cell) {
  const auto mark = mark_in(cell);
  if (mark && !mark->may_group_thousands) seen_.insert(cell[mark->place]);
}

void DecimalMarks::use_point(std::string& cell) const {
  const auto mark = mark_in(cell);
  if (!mark) return;
  const char letter = cell[mark->place];
  const bool is_the_only_mark =
      seen_.empty() ? letter == usual_ : seen_.size() == 1 && seen_.contains(letter);
  if (mark->may_group_thousands && !is_the_only_mark) {
    throw BadInput(
        "'{}' may be thousands or a decimal; save the file without thousands separators, with "
        "decimal points and with commas between the cells",
        cell);
  }
  cell[mark->place] = '.';
}

}  // namespace attnlab
