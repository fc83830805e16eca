// What a sweep tells its reader at the end.
#pragma once

#include "bench/results/row.h"

namespace attnlab {

/// The best settings for each workload and phase, and those tied with them, under a header.
Table winners(const RowList& rows);

/// That table, then the counts of the rows with the reasons for skips.
std::string summarise(std::span<const Row> rows);

}  // namespace attnlab
