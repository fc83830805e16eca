#include "bench/results/results_file.h"

#include <algorithm>
#include <iostream>

#include "core/formats/csv.h"

namespace attnlab {

// Our cells never hold a line end.
std::string_view without_torn_row(std::string_view text) {
  const std::string_view header = text.substr(0, text.find('\n'));
  const bool is_ours =
      header.starts_with(column::schema.name + ",") &&
      header.find(column::shard_rows.name + "," + column::reason.name) != std::string_view::npos;
  if (!is_ours || header.size() == text.size()) return text;
  const size_t last_line = text.rfind('\n') + 1;
  if (last_line == text.size()) return text;
  // An editor may only have taken the line end away.
  const size_t last_cell = text.size() - text.rfind(',') - 1;
  const bool cuts_an_id =
      header.ends_with(column::contest.name + "\r") && last_cell > 1 && last_cell < id_length;
  const bool is_torn =
      cuts_an_id || std::ranges::count(text, '"') % 2 != 0 || CsvTable(text, {}).ends_mid_row;
  return is_torn ? text.substr(0, last_line) : text;
}

ResultsWriter::ResultsWriter(FileKind file, std::optional<Path> path, bool resume,
                             std::span<const std::string> more_columns)
    : path_(std::move(path)), columns_(names_of(columns_of(file))) {
  columns_.insert(columns_.end(), more_columns.begin(), more_columns.end());
  if (resume && !path_) throw BadInput("--resume needs -o with the file to continue");
  if (!path_) return;
  require_writable(*path_);
  lock_ = std::make_unique<OutputLock>(*path_);
  if (!resume) return;
  const std::string text = read_file(*path_, max_results_bytes);
  if (format_csv(columns_).starts_with(text)) return;  // no rows yet
  within("cannot resume " + path_->string(), [&] {
    ResultsTable table(without_torn_row(text));
    if (table.is_replay) throw BadInput("it is from replay, not from sweep");
    table.add_columns_to(columns_);
    earlier_rows_ = std::move(table.rows);
  });
}

void ResultsWriter::write(std::span<const Row> rows) {
  std::string text;
  for (const Row& row : rows) text += format_row(row, columns_);
  finish_writing(stream() << text, path_.value_or("standard output"));
}

void ResultsWriter::rewrite(std::span<const Row> rows) {
  started_ = true;
  lock_->replace([&](std::ostream& whole) { whole << format_rows(rows, columns_); });
  file_ = open_output(path_.value(), std::ios::app);
}

std::ostream& ResultsWriter::stream() {
  std::ostream& stream = path_ ? file_ : std::cout;
  if (std::exchange(started_, true)) return stream;
  if (!earlier_rows_.empty()) {
    rewrite(earlier_rows_);  // in today's columns
    return stream;
  }
  if (path_) file_ = open_output(*path_);
  return stream << format_csv(columns_);
}

}  // namespace attnlab
