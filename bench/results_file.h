#pragma once

#include "bench/row.h"
#include "core/formats/file.h"

namespace attnlab {

inline constexpr int64_t max_results_bytes = 256 << 20;

/// Throws BadInput with the cause.
std::vector<Row> parse_results(std::string_view text);

/// Writes rows as they finish. Nothing is touched before the first of them.
class ResultsWriter {
 public:
  /// To standard output if there is no path. To resume is to keep the rows that the file has.
  ResultsWriter(std::optional<Path> path, bool resume);

  const std::vector<Row>& earlier_rows() const { return earlier_rows_; }

  /// Flushes them too.
  void write(std::span<const Row> rows);

 private:
  std::ostream& stream();

  std::optional<Path> path_;
  std::vector<Row> earlier_rows_;
  int64_t kept_bytes_ = 0;
  bool started_ = false;
  std::ofstream file_;
};

}  // namespace attnlab
