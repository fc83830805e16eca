// Reads results files: ours, an older release's, or one that a spreadsheet has saved again.
#pragma once

#include <unordered_map>

#include "bench/results/row.h"
#include "core/formats/csv.h"
#include "core/formats/file.h"

namespace attnlab {

inline constexpr int64_t max_results_bytes = 256 << 20;

/// Every cell of a known column is checked, and spelled as attnlab spells it. Axes that the file
/// lacks have their defaults, and unknown columns are kept. Far lighter than a Row for each line.
class ResultsTable {
 public:
  /// Throws BadInput with the cause.
  explicit ResultsTable(std::string_view text);

  size_t size() const { return records_.size(); }
  const std::vector<std::string>& columns() const { return columns_; }
  /// Rows from `replay` have axes of their own, and so no key.
  bool is_replay() const { return is_replay_; }

  /// Empty if there is no such column.
  const std::string& cell(size_t index, const std::string& column) const;
  Row row(size_t index) const;
  std::vector<Row> rows() const;
  /// The same as row_key(row(index)).
  std::string key(size_t index) const;

 private:
  void read_header(const CsvRecord& header);
  void respell_cells(bool decimal_commas);
  void add_missing_axes();

  std::vector<std::string> columns_;
  std::unordered_map<std::string, size_t> places_;
  std::vector<size_t> axis_places_;  ///< in the order of axes()
  std::vector<CsvRecord> records_;
  bool is_replay_ = false;
};

/// Throws BadInput with the path and the cause.
ResultsTable read_results(const Path& path);

}  // namespace attnlab
