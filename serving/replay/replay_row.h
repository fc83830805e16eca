// One row of a replay's CSV. docs/serving.md explains the columns.
#pragma once

#include "bench/results/row.h"
#include "serving/replay/replay.h"

namespace attnlab {

const std::vector<std::string>& replay_columns();

/// All but the cell that names the trace.
Row make_replay_row(const ReplaySetting& setting, const Trace& trace, const ReplayResult& result,
                    const Provenance& provenance);

/// By nearest rank; `values` are not empty.
double percentile(std::vector<double> values, double percent);

/// For each row, "name=value ..." of the axes in which the rows differ.
std::vector<std::string> replay_labels(std::span<const Row> rows);

/// A table of the main figures, what its times cover, and the reasons of the rows.
std::string summarise_replay(std::span<const Row> rows);

}  // namespace attnlab
