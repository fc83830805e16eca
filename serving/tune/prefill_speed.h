// How fast a node's prefill is at each chunk size, scaled up from timed steps.
#pragma once

#include "serving/tune/tune.h"

namespace attnlab {

/// Times those that fit against each other, and sets their speeds and slowdowns.
void time_candidates(const Kernel& kernel, const Node& node, const TuneOptions& options,
                     std::span<Candidate> candidates);

}  // namespace attnlab
