// The row for one phase of a point.
#pragma once

#include "bench/results/row.h"
#include "bench/sweep/machine_limits.h"
#include "bench/sweep/workload.h"

namespace attnlab {

/// Where and how a row was made.
struct Provenance {
  DeviceInfo device;
  int64_t seed = 0;
};

/// Only the cells that make up its key.
Row row_heading(const Settings& axes, Phase phase);

/// Sets the cells that the rows of sweeps and of replays have in common.
void add_outcome(Row& row, Status status, const std::string& reason,
                 const Verification& verification, const Provenance& provenance);

/// Sets the cells that follow from the phase's time, given the row's work and limits.
void set_speed(Row& row, const Point& point, double seconds, const std::vector<double>& repeats);

Row make_row(const Point& point, const PhaseResult& result, const Provenance& provenance,
             const std::optional<Limits>& limits);

}  // namespace attnlab
