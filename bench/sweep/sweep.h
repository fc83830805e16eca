#pragma once

#include "bench/results/row.h"
#include "bench/sweep/point_runner.h"
#include "bench/sweep/shard.h"

namespace attnlab {

struct SweepOptions {
  std::optional<Path> output;
  bool resume = false;
  std::optional<Shard> shard;
  /// Prints nothing. Otherwise progress goes to standard error, and rows without an `output` to
  /// standard output.
  bool quiet = false;
  MeasureOptions measure;
  std::vector<std::string> more_columns;  ///< which the runner fills in
};

/// Fills in each point's kernel, device and seed, and drops repeats. Throws BadInput for what is
/// wrong with any point, and Unsupported if no point has a device to run on.
std::vector<Point> prepare_points(std::vector<Point> points, PointRunner& runner, int64_t seed);

/// Verifies and times the points, and writes their rows as each workload finishes. Returns them
/// all, resumed ones included. It throws like prepare_points before it touches the output.
std::vector<Row> run_sweep(std::vector<Point> points, PointRunner& runner,
                           const SweepOptions& options);

}  // namespace attnlab
