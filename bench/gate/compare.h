// The exact gate: two results files, row by row.
#pragma once

#include "bench/gate/document.h"
#include "bench/results/results_file.h"

namespace attnlab {

struct CompareOptions {
  double margin = 0.01;               ///< the growth that an exact figure is allowed
  std::optional<double> time_margin;  ///< absent: times are only shown
};

/// Throws BadInput if the old file is empty, or either has a row twice or is from `replay`.
GateOutcome compare_results(const ResultsTable& before, const ResultsTable& after,
                            const CompareOptions& options);

}  // namespace attnlab
