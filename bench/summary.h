// What a sweep tells its reader at the end.
#pragma once

#include "bench/row.h"

namespace attnlab {

struct Tally {
  int64_t ok = 0;
  int64_t wrong = 0;
  int64_t skipped = 0;
};

Tally tally(std::span<const Row> rows);

/// For each row, "name=value ..." of the axes in which the rows differ. It leaves out what follows
/// from another axis, such as a model's heads or a layout's strides.
std::vector<std::string> distinguishing_labels(std::span<const Row> rows);

/// A table of the settings that won each workload and phase, then the counts of the rows with the
/// reasons for skips.
std::string summarise(std::span<const Row> rows);

}  // namespace attnlab
