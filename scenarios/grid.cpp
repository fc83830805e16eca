#include "scenarios/grid.h"

#include <algorithm>

#include "scenarios/models.h"

namespace attnlab {
namespace {

void require_few_points(const std::vector<Grid>& grids) {
  double total = 0;
  for (const Grid& grid : grids) {
    double points = 1;
    for (const auto& axis : grid) points *= static_cast<double>(axis.second.size());
    total += points;
  }
  if (total > max_points)
    throw BadInput("the sweep has {:.0f} points, and the limit is {}", total, max_points);
}

std::vector<Settings> combinations(const Grid& grid) {
  std::vector<Settings> all{{}};
  for (const Axis& axis : axes()) {
    if (!grid.contains(axis.name)) continue;
    std::vector<Settings> longer;
    for (const Settings& settings : all) {
      for (const std::string& value : grid.at(axis.name))
        longer.emplace_back(settings)[axis.name] = value;
    }
    all = std::move(longer);
  }
  return all;
}

/// Where a grid crosses the custom layout with others, its strides are for the custom points alone.
void drop_foreign_strides(Settings& settings, const Grid& grid) {
  const auto is_custom = [](const std::string& layout) { return lower_case(layout) == "custom"; };
  if (grid.contains("layout") && std::ranges::any_of(grid.at("layout"), is_custom) &&
      !is_custom(settings.at("layout"))) {
    settings.erase("k_strides");
    settings.erase("v_strides");
  }
}

}  // namespace

void set_axis(Grid& grid, const Axis& axis, std::string_view list) {
  for (const std::string& value : split(list, ',')) {
    if (value.empty()) throw BadInput("{}: '{}' has an empty value", axis.name, list);
    Point scratch;
    axis.set(scratch, value);
    grid[axis.name].push_back(value);
  }
}

std::vector<Point> expand(const std::vector<Grid>& grids, const Grid& flags) {
  std::vector<Grid> merged(grids.size(), flags);
  for (size_t i = 0; i < grids.size(); ++i) merged[i].insert(grids[i].begin(), grids[i].end());
  require_few_points(merged);

  std::map<std::string, Settings> models;
  std::vector<Point> points;
  for (const Grid& grid : merged) {
    for (Settings& settings : combinations(grid)) {
      drop_foreign_strides(settings, grid);
      const std::string& model = settings.try_emplace("model", "none").first->second;
      if (!models.contains(model)) models[model] = model_settings(model);
      settings.insert(models[model].begin(), models[model].end());
      Point& point = points.emplace_back(to_point(settings));
      validate(point);
      fill_head_terms(point);
    }
  }
  if (std::ranges::all_of(points, &Point::lacks_window))
    throw BadInput("a rotating cache needs a window");
  return points;
}

}  // namespace attnlab
