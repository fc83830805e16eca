// Reads rows by the names that the docs give, so that tests do not lean on the table of columns.
#pragma once

#include "bench/results/results_file.h"

namespace attnlab {

inline std::vector<Row> parse_results(std::string_view text) { return ResultsTable(text).rows; }

inline const std::string& cell(const Row& row, const std::string& name) { return row.cell(name); }

inline double number(const Row& row, const std::string& name) { return parse_real(row.cell(name)); }

}  // namespace attnlab
