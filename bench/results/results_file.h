// Writes results files, and reads them: ours, an older release's, or one that a spreadsheet has
// saved again.
#pragma once

#include <memory>

#include "bench/results/row.h"
#include "core/formats/file.h"

namespace attnlab {

inline constexpr int64_t max_results_bytes = 256 << 20;

/// Every cell of a known column is checked, and spelled as attnlab spells it. Axes that the file
/// lacks have their defaults, and unknown columns are kept.
struct ResultsTable {
  /// Throws BadInput with the line and the cause.
  explicit ResultsTable(std::string_view text);

  /// Adds the names of its columns that `names` lacks.
  void add_columns_to(std::vector<std::string>& names) const;

  std::vector<std::string> columns;
  std::vector<Row> rows;
  std::vector<int64_t> lines;  ///< of each row in the file
  /// Rows from `replay` have axes of their own, and so no row_key.
  bool is_replay = false;
};

/// Throws BadInput with the path and the cause.
ResultsTable read_results(const Path& path);

/// Without the torn last line that a killed sweep may leave. Files from elsewhere stay whole.
std::string_view without_torn_row(std::string_view text);

/// Writes rows as they finish. The file is locked at once, but keeps its contents until the
/// first call of write.
class ResultsWriter {
 public:
  /// To standard output if there is no path. To resume a sweep is to keep the file's rows.
  ResultsWriter(FileKind file, std::optional<Path> path, bool resume = false,
                std::span<const std::string> more_columns = {});

  const std::vector<Row>& earlier_rows() const { return earlier_rows_; }

  /// Flushes them too.
  void write(std::span<const Row> rows);

  /// Whether the output is a file, as opposed to a stream.
  bool can_rewrite() const { return lock_ && lock_->is_held(); }
  /// Replaces all the file's rows at once.
  void rewrite(std::span<const Row> rows);

 private:
  std::ostream& stream();

  std::optional<Path> path_;
  std::unique_ptr<OutputLock> lock_;
  std::vector<std::string> columns_;
  std::vector<Row> earlier_rows_;
  bool started_ = false;
  std::ofstream file_;
};

}  // namespace attnlab
