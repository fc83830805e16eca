// One row of a results file. docs/results.md explains the columns.
#pragma once

#include "bench/sweep/limits.h"
#include "bench/sweep/measure.h"
#include "scenarios/axes.h"

namespace attnlab {

/// Cells by column name. An absent cell is empty.
using Row = std::map<std::string, std::string>;

inline constexpr int results_schema = 1;

const std::vector<std::string>& result_columns();

/// Where and how a row was made.
struct Provenance {
  DeviceInfo device;
  int64_t seed = 0;
};

/// Only the cells that make up its key.
Row row_heading(const Point& point, Phase phase);

/// `limits` are needed only if the result has times.
Row make_row(const Point& point, const PhaseResult& result, const Provenance& provenance,
             const Limits& limits);

/// The resolved axes and the phase, which identify a row across files.
std::string row_key(const Row& row);

/// As a line of CSV.
std::string format_row(const Row& row, std::span<const std::string> columns);

/// Adds the value of the next axis to a key.
void extend_key(std::string& key, const std::string& value);

/// For a cell that make_row wrote or ResultsTable checked. Absent if it is empty.
std::optional<double> number_in(const std::string& cell);

/// 0 if the cell is empty.
double number(const Row& row, const std::string& column);

const std::string& cell(const Row& row, const std::string& column);

}  // namespace attnlab
