#include "scenarios/grid.h"

#include <algorithm>
#include <filesystem>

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

const std::vector<GridKey>& sweep_keys() {
  static const std::vector<GridKey> keys(axes().begin(), axes().end());
  return keys;
}

void set_axis(Grid& grid, const GridKey& axis, std::string_view list) {
  std::error_code ignored;
  const bool is_one_file = axis.name == "model" && std::filesystem::exists(list, ignored);
  for (const std::string& value : is_one_file ? std::vector{std::string(list)} : split(list, ',')) {
    if (value.empty()) throw BadInput("{}: '{}' has an empty value", axis.name, list);
    axis.check(value);
    grid[axis.name].push_back(value);
  }
}

std::vector<Grid> overridden(const std::vector<Grid>& grids, const Grid& flags) {
  std::vector<Grid> merged(grids.size(), flags);
  for (size_t i = 0; i < grids.size(); ++i) merged[i].insert(grids[i].begin(), grids[i].end());
  require_few_points(merged);
  return merged;
}

std::vector<Settings> combinations(const Grid& grid, std::span<const std::string> names) {
  std::vector<Settings> all{{}};
  for (const std::string& name : names) {
    if (!grid.contains(name)) continue;
    std::vector<Settings> longer;
    for (const Settings& settings : all) {
      for (const std::string& value : grid.at(name)) longer.emplace_back(settings)[name] = value;
    }
    all = std::move(longer);
  }
  return all;
}

std::vector<Point> expand(const std::vector<Grid>& grids, const Grid& flags) {
  std::map<std::string, Settings> models;
  std::vector<Point> points;
  for (const Grid& grid : overridden(grids, flags)) {
    for (Settings& settings : combinations(grid, axis_names())) {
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
