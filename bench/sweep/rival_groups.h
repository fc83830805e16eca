// Sorts a sweep's points by workload.
#pragma once

#include "scenarios/axes.h"

namespace attnlab {

/// The points of one workload.
struct RivalGroup {
  /// All that the whole sweep has, in its order.
  std::vector<Point> points;
  /// The places of those that are to run here. Other shards have the rest, or they are done.
  std::vector<size_t> own;
  std::vector<std::string> labels;  ///< of the own points
  double seconds = 0;               ///< after which no optional round begins
};

/// In order of appearance. `own` are some of `all`.
std::vector<RivalGroup> split_into_workloads(std::span<const Point> all,
                                             std::span<const Point> own);

/// Tells all the own points apart, and shares the sweep's time among the groups.
void label_and_budget(std::span<RivalGroup> groups);

/// The rough_cost of its own points.
double cost_of(const RivalGroup& group);

}  // namespace attnlab
