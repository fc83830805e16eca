// Runs the points of one workload: each is verified, and then they are timed against each other.
#pragma once

#include "bench/sweep/finished_rows.h"
#include "bench/sweep/point_runner.h"
#include "bench/sweep/progress.h"
#include "bench/sweep/rival_groups.h"

namespace attnlab {

/// The rows of each own point, with their standings. `options.repeats` fixes the number of rounds.
/// Rows that are finished already get their old standings back, unless those prove untrue.
std::vector<std::vector<Row>> run_workload(const RivalGroup& workload, PointRunner& runner,
                                           const MeasureOptions& options,
                                           const FinishedRows& finished, Progress& progress);

}  // namespace attnlab
