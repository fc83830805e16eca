#include "bench/results_file.h"

#include <algorithm>
#include <iostream>

#include "core/formats/csv.h"

namespace attnlab {
namespace {

bool is_blank(const CsvRecord& record) { return std::ranges::all_of(record, &std::string::empty); }

/// An interrupted write leaves a last line with no line end. Cells never hold one.
std::string_view whole_lines(std::string_view text) { return text.substr(0, text.rfind('\n') + 1); }

}  // namespace

std::vector<Row> parse_results(std::string_view text) {
  std::vector<CsvRecord> records = parse_csv(text);
  std::erase_if(records, is_blank);
  if (records.empty() || records[0] != result_columns()) {
    throw BadInput("its header is not that of attnlab's results, schema {}", results_schema);
  }
  std::vector<Row> rows;
  for (size_t index = 1; index < records.size(); ++index) {
    if (records[index].size() != records[0].size()) {
      throw BadInput("row {} has {} cells, expected {}", index, records[index].size(),
                     records[0].size());
    }
    Row& row = rows.emplace_back();
    for (size_t column = 0; column < records[0].size(); ++column)
      row[records[0][column]] = records[index][column];
  }
  return rows;
}

ResultsWriter::ResultsWriter(std::optional<Path> path, bool resume) : path_(std::move(path)) {
  if (resume && !path_) throw BadInput("--resume needs -o with the file to continue");
  if (!path_) return;
  require_writable(*path_);
  if (!resume || !std::filesystem::exists(*path_)) return;
  const std::string text = read_file(*path_, max_results_bytes);
  if (format_csv(result_columns()).starts_with(text)) return;  // no rows yet
  const std::string_view kept = whole_lines(text);
  earlier_rows_ = within("cannot resume " + path_->string(), [&] { return parse_results(kept); });
  kept_bytes_ = std::ssize(kept);
}

void ResultsWriter::write(std::span<const Row> rows) {
  std::string text;
  for (const Row& row : rows) {
    CsvRecord record;
    for (const std::string& column : result_columns()) record.push_back(cell(row, column));
    text += format_csv(record);
  }
  finish_writing(stream() << text, path_.value_or("standard output"));
}

std::ostream& ResultsWriter::stream() {
  std::ostream& stream = path_ ? file_ : std::cout;
  if (std::exchange(started_, true)) return stream;
  if (path_ && kept_bytes_ > 0) {
    std::filesystem::resize_file(*path_, kept_bytes_);
    file_ = open_output(*path_, std::ios::app);
    return stream;
  }
  if (path_) file_ = open_output(*path_);
  return stream << format_csv(result_columns());
}

}  // namespace attnlab
