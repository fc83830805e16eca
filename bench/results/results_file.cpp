#include "bench/results/results_file.h"

#include <algorithm>
#include <iostream>

namespace attnlab {

std::vector<Row> parse_results(std::string_view text) { return ResultsTable(text).rows(); }

// Our cells never hold a line end.
std::string_view without_torn_row(std::string_view text) {
  if (!text.starts_with(format_csv(result_columns()))) return text;
  return text.substr(0, text.rfind('\n') + 1);
}

void adopt_columns(std::vector<std::string>& columns, const ResultsTable& table) {
  for (const std::string& column : table.columns()) {
    if (std::ranges::count(columns, column) == 0) columns.push_back(column);
  }
}

ResultsWriter::ResultsWriter(std::optional<Path> path, bool resume) : path_(std::move(path)) {
  if (resume && !path_) throw BadInput("--resume needs -o with the file to continue");
  if (!path_) return;
  require_writable(*path_);
  if (!resume || !std::filesystem::exists(*path_)) return;
  const std::string text = read_file(*path_, max_results_bytes);
  if (format_csv(columns_).starts_with(text)) return;  // no rows yet
  within("cannot resume " + path_->string(), [&] {
    const ResultsTable table(without_torn_row(text));
    if (table.is_replay()) throw BadInput("it is from replay, not from sweep");
    earlier_rows_ = table.rows();
    adopt_columns(columns_, table);
  });
}

void ResultsWriter::write(std::span<const Row> rows) {
  finish_writing(stream() << format_rows(rows), path_.value_or("standard output"));
}

std::string ResultsWriter::format_rows(std::span<const Row> rows) const {
  std::string text;
  for (const Row& row : rows) text += format_row(row, columns_);
  return text;
}

std::ostream& ResultsWriter::stream() {
  std::ostream& stream = path_ ? file_ : std::cout;
  if (std::exchange(started_, true)) return stream;
  if (path_ && !earlier_rows_.empty()) {
    // In today's columns, and by renaming, so that a kill at this moment loses nothing.
    const Path file = std::filesystem::canonical(*path_);
    const Path draft = file.string() + ".resuming";
    write_file(draft, format_csv(columns_) + format_rows(earlier_rows_));
    std::filesystem::rename(draft, file);
    file_ = open_output(file, std::ios::app);
    return stream;
  }
  if (path_) file_ = open_output(*path_);
  return stream << format_csv(columns_);
}

}  // namespace attnlab
