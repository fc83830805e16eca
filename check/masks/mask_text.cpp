#include "check/masks/mask_text.h"

#include <algorithm>
#include <cmath>

#include "check/masks/masks.h"
#include "core/formats/csv.h"

namespace attnlab::conformance {
namespace {

/// Not what may be a damaged number, such as one with a typeset minus or a spreadsheet's "#NAME?".
bool is_label_name(const std::string& word) {
  return !entry_in(word) && word.find_first_of("0123456789+-.#") != 0 &&
         !word.starts_with("\u2212");
}

bool is_plain_count(const std::string& word) { return is_made_of(word, "0123456789"); }

bool counts_up(const std::vector<std::string>& words) {
  for (size_t i = 0; i < words.size(); ++i) {
    if (!is_plain_count(words[i])) return false;
    if (entry_in(words[i]) != *entry_in(words[0]) + static_cast<double>(i)) return false;
  }
  return !words.empty();
}

/// A spreadsheet's, such as #DIV/0! or the #NAME? that it makes of -inf.
bool starts_with_error(std::string_view line) {
  const std::string_view word = line.substr(0, line.find_first_of(mask_gaps));
  return word.find_first_of("!?/") != std::string_view::npos;
}

bool has_empty_outer_cell(std::string_view row) {
  constexpr std::string_view separators = ",;\t";
  return separators.find(row.front()) != std::string_view::npos ||
         separators.find(row[row.find_last_not_of(" \r\n")]) != std::string_view::npos;
}

/// The lines between the comments that np.savetxt puts above and below. A drawn row has # too.
std::string_view without_comments(std::string_view text) {
  const auto is_drawn = [](std::string_view line) { return is_made_of(line, "#. \r\n"); };
  std::optional<std::string_view> body;
  bool comment_follows = false;
  const bool has_numbers = text.find_first_of("0123456789TFtf") != std::string_view::npos;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = take_line(rest);
    if (is_blank(line)) continue;
    const bool is_bare = is_made_of(line, "# \r\n") && line.starts_with("# ") && has_numbers;
    if (line.starts_with('#') && !starts_with_error(line) && (!is_drawn(line) || is_bare)) {
      comment_follows = body.has_value();
    } else if (comment_follows) {
      throw BadInput("a comment between rows may part two masks: save each as a file of its own");
    } else {
      body = std::string_view(body.value_or(line).begin(), line.end());
    }
  }
  return body.value_or(text);
}

}  // namespace

MaskText::MaskText(std::string_view text) {
  text = without_comments(without_byte_order_mark(text));
  // A printed array wraps its rows, and has words such as "tensor(" and "dtype" around them.
  is_bracketed_ = text.find('[') != std::string_view::npos;
  if (is_bracketed_) {
    text = text.substr(text.find('['), text.rfind(']') - text.find('['));
    for (size_t begin = 0; begin <= text.size(); begin += rows_.back().size() + 1)
      rows_.push_back(text.substr(begin, text.find(']', begin) - begin));
    return;
  }
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    if (!is_made_of(line, mask_gaps)) {
      rows_.push_back(line);
    } else if (line.find_first_of(",;") != std::string_view::npos) {
      empty_rows_.push_back(line.data());
    }
  }
  if (rows_.empty()) return;
  words_ = MaskWords(rows_);
  drop_headings();
  find_label_columns();
  require_no_empty_row();
}

// pandas writes a row of NaN so, and a spreadsheet the blank rows below a title or a table.
void MaskText::require_no_empty_row() const {
  const bool has_title = heading_rows_ > 0 && !numbered_keys_;
  for (const char* empty : empty_rows_) {
    if (empty > rows_.back().data() || (has_title && empty < rows_[0].data())) continue;
    throw BadInput(
        "a row has only empty cells, as pandas writes NaN; remove it if it is no part of the mask");
  }
}

void MaskText::drop_headings() {
  constexpr int64_t most_headings = 20;
  while (rows_.size() > 1 && heading_rows_ < most_headings) {
    Words words = words_.of(rows_[0]);
    if (words.size() > words_.as_written(rows_[0]).size()) return;  // a packed row
    // pandas gives this name to a column of labels that it has read back.
    if (words.size() > 1 && words[0] == "Unnamed:") words.erase(words.begin() + 1);
    const size_t width = words.size();
    const bool has_names = std::erase_if(words, is_label_name) > 0;
    // The corner above a column of labels is empty.
    const bool has_corner = mask_gaps.find(rows_[0][0]) != std::string_view::npos &&
                            counts_up(words) && words_.of(rows_[1]).size() == width + 1;
    if (!has_corner && !words.empty() && !are_labels(words, 1)) return;
    rows_.erase(rows_.begin());
    ++heading_rows_;
    if (!has_names) numbered_keys_ = std::ssize(words);
    if (has_corner) label_columns_ = 1;
    if (has_corner || !has_names) return;
  }
}

MaskText::Words MaskText::first_column() const {
  Words cells;
  for (const std::string_view row : rows_) {
    Words words = words_.of(row);
    if (words.size() < label_columns_ + 2) return {};
    cells.push_back(std::move(words[label_columns_]));
  }
  return cells;
}

void MaskText::find_label_columns() {
  if (label_columns_ > 0) return;
  Words cells = first_column();
  if (!cells.empty() && std::ranges::all_of(cells, is_label_name)) {
    ++label_columns_;
    cells = first_column();  // for labels such as "query 7"
  }
  if (are_labels(cells, 0)) ++label_columns_;
}

// Labels count up. They are no entries if the entries spell 0 and 1 in another way, or if they pass
// 1 and, beside a bias, go higher than one that grows with the distance would.
bool MaskText::are_labels(const Words& numbers, size_t first_row) const {
  if (!counts_up(numbers)) return false;
  bool has_plain = false, has_spelled = false, has_bias = false;
  double largest = 0;
  for (const std::string_view row : std::span(rows_).subspan(first_row)) {
    const Words words = words_.of(row);
    for (size_t i = label_columns_ + 1; i < words.size(); ++i) {
      const double value = entry_in(words[i]).value_or(hiding_addend);
      const bool is_truth = value == 0 || value == 1;
      has_plain = has_plain || is_plain_count(words[i]);
      has_spelled = has_spelled || (is_truth && !std::signbit(value) && !is_plain_count(words[i]));
      has_bias = has_bias || (!is_truth && value > hiding_addend);
      largest = std::max(largest, value);
    }
  }
  return (has_spelled && !has_plain) || *entry_in(numbers.back()) > (has_bias ? largest + 1 : 1);
}

std::vector<MaskText> MaskText::other_readings() const {
  if (is_bracketed_ || rows_.empty()) return {};
  const Words first_row = words_.of(rows_[0]);
  const bool has_cells =
      first_row.size() == 1 || rows_.back().find_first_of(",;\t") != std::string_view::npos;
  if (!has_cells || first_row[0] != "0") return {};
  std::vector<MaskText> others;
  if (heading_rows_ == 0 && rows_.size() > 1 && counts_up(first_row)) {
    MaskText& other = others.emplace_back(*this);
    other.rows_.erase(other.rows_.begin());
    ++other.heading_rows_;
  }
  if (label_columns_ == 0 && counts_up(first_column())) ++others.emplace_back(*this).label_columns_;
  return others;
}

MaskText::Extents MaskText::read(const std::function<void(double)>& take) const {
  int64_t rows = 0;
  Extents extents;  // the queries are known once a slice has ended
  for (std::string_view row : rows_) {
    const Words words = words_.of(row);
    if (words.empty()) {
      if (extents.queries == 0) extents.queries = rows;
      continue;
    }
    const int64_t keys = std::ssize(words) - static_cast<int64_t>(label_columns_);
    within(fmt::format("row {}", ++rows), [&] {
      row = without_outer_gaps(row);
      const auto has = [&](const char* part) { return row.find(part) != std::string_view::npos; };
      if (has(",,") || has(";;") || (has("\t\t") && !is_bracketed_))
        throw BadInput("an entry is empty, as pandas writes NaN");
      for (const std::string& word : std::span(words).subspan(label_columns_)) {
        if (word == "...") throw BadInput("'...' stands for entries that were not printed");
        const std::optional<double> entry = entry_in(word);
        if (!entry)
          throw BadInput("expected a number, true or false, got '{}'", word.substr(0, 40));
        take(*entry);
      }
      if (numbered_keys_ && keys != numbered_keys_)
        throw BadInput("it has {} entries under {} labels", keys, *numbered_keys_);
      if (rows > 1 && keys != extents.keys)
        throw BadInput("it has {} entries, but the first has {}", keys, extents.keys);
    });
    extents.keys = keys;
  }
  if (extents.queries == 0) return {rows, extents.keys};
  if (rows % extents.queries != 0)
    throw BadInput("its {} rows are no whole number of masks of {}", rows, extents.queries);
  return extents;
}

std::vector<std::string> MaskText::notes() const {
  Words parts;
  if (heading_rows_ > 0) parts.push_back(counted(heading_rows_, "line") + " above the mask");
  if (label_columns_ > 0) parts.emplace_back("the first column");
  Words notes;
  if (!parts.empty())
    notes.push_back(
        fmt::format("passed over {} as labels, which give no positions", join(parts, " and ")));
  if (!empty_rows_.empty())
    notes.push_back(fmt::format("passed over {} of empty cells, which may have been NaN",
                                counted(std::ssize(empty_rows_), "row")));
  if (!is_bracketed_ && std::ranges::any_of(rows_, has_empty_outer_cell))
    notes.emplace_back("passed over empty cells at the ends of rows, which may have been NaN");
  return notes;
}

}  // namespace attnlab::conformance
