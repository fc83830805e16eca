// Splits a sweep among machines, and joins their results.
#pragma once

#include "bench/results/row.h"
#include "core/formats/file.h"

namespace attnlab {

struct Shard {
  int64_t index = 1;  ///< from 1
  int64_t count = 1;
};

/// "I/N" from a flag, or "I of N" from a cell, where a spreadsheet would take I/N for a date.
void from_text(std::string_view text, Shard& shard);
std::string to_text(const Shard& shard);

/// In seconds on a small CPU. Only the ratios between points matter.
double rough_cost(const Point& point);

struct ShardPlan {
  std::vector<Point> points;  ///< in the sweep's order
  Cells stamp;                ///< the cells by which `merge` finds gaps
};

/// Deals the points out, dearest first, each to the shard with the least work so far. Every
/// machine arrives at the same deal. Shards past the number of points stay empty.
ShardPlan plan_shard(std::span<const Point> points, Shard shard);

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
