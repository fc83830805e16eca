// The timing gate: this build, or a plugin, against another, each in a worker process.
#pragma once

#include "bench/gate/document.h"
#include "bench/gate/paired.h"
#include "bench/worker/worker.h"

namespace attnlab {

struct TimingGateOptions {
  WorkerOptions baseline, candidate;
  PairedOptions paired;  ///< its seed serves the data too
};

struct GatedRow {
  Row row;  ///< the candidate's, verified and untimed
  std::string baseline_kernel;
  std::optional<PairedResult> timing;  ///< in seconds
  /// Without a timing: wrong or newly skipped, which fail, or skipped.
  std::string verdict, reason;
};

struct TimingGateResult {
  std::string baseline_name, candidate_name;
  std::vector<GatedRow> rows;
  /// The geometric mean of each kernel's prefill and decode rows, where it has several.
  std::vector<std::pair<std::string, PairedResult>> kernels;
};

/// The worker for `other`: an attnlab program, the folder that it was built or installed in, or a
/// plugin, which this program then loads.
WorkerOptions worker_for(const Path& other, WorkerOptions like);

/// Verifies every point on both sides, then times those that both get right. A point that names no
/// kernel runs each side's default. Progress goes to standard error.
TimingGateResult run_timing_gate(const std::vector<Point>& points,
                                 const TimingGateOptions& options);

GateOutcome summarise_timing(const TimingGateResult& result, const PairedOptions& options);

/// A line for each row, and one with the phase `mean` for each kernel.
std::string format_timing_csv(const TimingGateResult& result);

}  // namespace attnlab
