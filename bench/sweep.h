#pragma once

#include "bench/summary.h"
#include "core/formats/file.h"

namespace attnlab {

struct SweepOptions {
  std::optional<Path> output;  ///< standard output if absent
  std::optional<Path> plugin;
  bool resume = false;
  /// Holds a plugin to the bound of this project's kernels, instead of the lenient one.
  bool strict = false;
  MeasureOptions measure;
};

/// Verifies and times the points, writes their rows as they finish, and reports on standard error.
/// Before it touches the output it throws BadInput for what is wrong with any point, and
/// Unsupported if no point has a device to run on.
Tally run_sweep(std::vector<Point> points, const SweepOptions& options);

}  // namespace attnlab
