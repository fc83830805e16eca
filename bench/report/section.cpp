#include "bench/report/section.h"

#include <algorithm>

#include "bench/sweep/summary.h"

namespace attnlab {

Series& Chart::series_named(const std::string& name, Look look) {
  const auto found = std::ranges::find(series, name, &Series::name);
  return found != series.end() ? *found : series.emplace_back(Series{name, {}, look});
}

std::vector<std::vector<Row>> group_rows(std::span<const Row> rows,
                                         std::span<const std::string> free_axes) {
  std::map<std::string, size_t> places;
  std::vector<std::vector<Row>> groups;
  for (const Row& row : rows) {
    std::string key = cell(row, "phase") + cell(row, "hardware");
    for (const Axis& axis : axes()) {
      if (std::ranges::count(free_axes, axis.name) == 0) extend_key(key, cell(row, axis.name));
    }
    const auto [place, is_new] = places.try_emplace(key, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(row);
  }
  return groups;
}

std::vector<std::string> labels_without(std::span<const Row> rows,
                                        std::span<const std::string> free_axes) {
  std::vector<std::string> names = names_of(axes());
  std::erase_if(names,
                [&](const std::string& name) { return std::ranges::count(free_axes, name) > 0; });
  names.emplace_back("hardware");
  return distinguishing_labels(rows, names);
}

}  // namespace attnlab
