// Joins the results of a sweep's shards.
#pragma once

#include "bench/sweep/summary.h"
#include "core/formats/file.h"

namespace attnlab {

struct Merged {
  std::string csv;
  Tally rows;
  std::vector<std::string> gaps;
  /// Duplicates, and mixed hardware, toolchains, commits or seeds.
  std::vector<std::string> warnings;
};

/// Keeps the order of the files and their rows. Of rows with one key it keeps a wrong one if there
/// is any, and else the last that ran. Throws BadInput.
Merged merge_results(std::span<const Path> inputs);

}  // namespace attnlab
