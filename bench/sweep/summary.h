// What a sweep tells its reader at the end.
#pragma once

#include "bench/results/row.h"

namespace attnlab {

/// The settings that won each workload and phase, under a header.
Table winners(std::span<const Row> rows);

/// A table of the settings that won each workload and phase, then the counts of the rows with the
/// reasons for skips.
std::string summarise(std::span<const Row> rows);

}  // namespace attnlab
