// What the timing gate tells people and programs.
#pragma once

#include "bench/gate/outcome.h"
#include "bench/gate/timing_gate.h"

namespace attnlab {

GateOutcome summarise_timing(const TimingGateResult& result, const PairedOptions& options);

/// A line for each row, and one with the phase `mean` for each kernel.
std::string format_timing_csv(const TimingGateResult& result);

}  // namespace attnlab
