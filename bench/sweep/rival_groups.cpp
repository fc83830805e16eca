#include "bench/sweep/rival_groups.h"

#include <set>

#include "bench/results/standing.h"
#include "bench/sweep/shard.h"

namespace attnlab {

std::vector<RivalGroup> split_into_workloads(std::span<const Point> all,
                                             std::span<const Point> own) {
  std::set<std::string> own_keys;
  for (const Point& point : own) own_keys.insert(row_key(to_settings(point)));
  std::map<std::string, size_t> places;
  std::vector<RivalGroup> groups;
  for (const Point& point : all) {
    const Row heading(to_settings(point));
    const auto [place, is_new] = places.try_emplace(workload_key(heading), groups.size());
    RivalGroup& group = is_new ? groups.emplace_back() : groups[place->second];
    if (own_keys.contains(row_key(heading))) group.own.push_back(group.points.size());
    group.points.push_back(point);
  }
  return groups;
}

void label_and_budget(std::span<RivalGroup> groups) {
  constexpr double seconds_for_a_point = 1;
  constexpr double seconds_for_a_small_sweep = 9;
  std::vector<Row> headings;
  for (const RivalGroup& group : groups) {
    for (const size_t place : group.own) headings.emplace_back(to_settings(group.points[place]));
  }
  const double seconds_each =
      std::max(seconds_for_a_point, seconds_for_a_small_sweep /
                                        static_cast<double>(std::max<size_t>(headings.size(), 1)));
  const std::vector<std::string> labels = distinguishing_labels(headings);
  auto label = labels.begin();
  for (RivalGroup& group : groups) {
    group.labels.assign(label, label + std::ssize(group.own));
    label += std::ssize(group.own);
    group.seconds = seconds_each * static_cast<double>(group.own.size());
  }
}

double cost_of(const RivalGroup& group) {
  double cost = 0;
  for (const size_t place : group.own) cost += rough_cost(group.points[place]);
  return cost;
}

}  // namespace attnlab
