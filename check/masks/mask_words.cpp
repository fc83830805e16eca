#include "check/masks/mask_words.h"

#include <algorithm>
#include <cstdlib>

#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

constexpr std::string_view gaps_but_comma = mask_gaps.substr(0, mask_gaps.size() - 1);

bool starts_like_entry(std::string_view word) {
  return entry_in(std::string(word.substr(0, word.find_first_of(mask_gaps)))).has_value();
}

/// They do unless something else stands between the entries, with no comma beside it.
bool commas_separate_in(std::string_view row) {
  const auto has = [&](std::string_view part) { return row.find(part) != std::string_view::npos; };
  if (has(";")) return false;
  if (has(", ") || has(" ,") || has(",\t") || has(",\"") || has("\",")) return true;
  // A blank may also lie inside the row's label.
  return !has("\t") && !(has(" ") && starts_like_entry(row));
}

}  // namespace

// The last row shows the separator, since it is no title.
MaskWords::MaskWords(std::span<const std::string_view> rows)
    : commas_separate_(commas_separate_in(without_outer_gaps(rows.back()))) {
  const bool has_semicolons = without_outer_gaps(rows.back()).find(';') != std::string_view::npos;
  const auto may_have_decimal_comma = [&](std::string_view row) {
    return row.find(commas_separate_ ? '"' : ',') != std::string_view::npos;
  };
  if (!has_semicolons && std::ranges::none_of(rows, may_have_decimal_comma)) return;
  DecimalMarks marks(has_semicolons ? ';' : ',');
  for (const std::string_view row : rows) {
    for (const std::string& word : as_written(row)) marks.learn_from(word);
  }
  marks_ = marks;
}

MaskWords::Words MaskWords::as_written(std::string_view row) const {
  Words words;
  for (size_t at = 0; (at = row.find_first_not_of(mask_gaps, at)) != std::string_view::npos;) {
    const auto up_to = [&](std::string_view gaps) {
      return row.substr(at, row.find_first_of(gaps, at) - at);
    };
    std::string_view word = up_to(commas_separate_ ? mask_gaps : gaps_but_comma);
    if (at > 0 && row[at - 1] == '"') {
      // Quotes keep a decimal comma in its entry, unless they are around the whole row.
      const std::string_view quoted = up_to(gaps_but_comma);
      if (std::ranges::count(quoted, ',') == 1 && quoted != without_outer_gaps(row)) word = quoted;
    }
    words.emplace_back(without_outer_gaps(word));
    at += word.size();
  }
  return words;
}

MaskWords::Words MaskWords::of(std::string_view row) const {
  Words words = as_written(row);
  if (marks_) {
    for (std::string& word : words) marks_->use_point(word);
  }
  if (words.size() != 1 || !(is_made_of(words[0], "01") || is_made_of(words[0], "#.")))
    return words;
  Words unpacked;
  for (const char letter : words[0])
    unpacked.emplace_back(letter == '1' || letter == '#' ? "1" : "0");
  return unpacked;
}

std::string_view without_outer_gaps(std::string_view row) {
  row.remove_prefix(std::min(row.find_first_not_of(mask_gaps), row.size()));
  return row.substr(0, row.find_last_not_of(mask_gaps) + 1);
}

std::optional<double> entry_in(const std::string& word) {
  char* end = nullptr;
  const double value = std::strtod(word.c_str(), &end);
  if (end == word.c_str() + word.size()) return value;
  const std::string lower = lower_case(word);
  if (lower == "true" || lower == "false") return lower == "true" ? 1 : 0;
  return std::nullopt;
}

}  // namespace attnlab::conformance
