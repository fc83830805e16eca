// Writes results files.
#pragma once

#include "bench/results/results_table.h"

namespace attnlab {

/// Throws BadInput with the cause.
std::vector<Row> parse_results(std::string_view text);

/// Without the torn last line that a killed sweep may leave. Files from elsewhere stay whole.
std::string_view without_torn_row(std::string_view text);

/// Adds the table's columns that `columns` lacks.
void adopt_columns(std::vector<std::string>& columns, const ResultsTable& table);

/// Writes rows as they finish. Nothing is touched before the first call of write.
class ResultsWriter {
 public:
  /// To standard output if there is no path. To resume is to keep the rows that the file has.
  ResultsWriter(std::optional<Path> path, bool resume);

  const std::vector<Row>& earlier_rows() const { return earlier_rows_; }

  /// Flushes them too.
  void write(std::span<const Row> rows);

 private:
  std::string format_rows(std::span<const Row> rows) const;
  std::ostream& stream();

  std::optional<Path> path_;
  std::vector<std::string> columns_ = result_columns();
  std::vector<Row> earlier_rows_;
  bool started_ = false;
  std::ofstream file_;
};

}  // namespace attnlab
