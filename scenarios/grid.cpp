#include "scenarios/grid.h"

#include <algorithm>
#include <filesystem>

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

Features features_for(const LayerKind& kind, const Settings& given, const Audience& audience) {
  if (!audience.features_of || features_used_by(kind) == 0) return every_feature;
  return audience.features_of(to_point(given).kernel);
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

Point valid_point(const Settings& settings) {
  Point point = to_point(settings);
  validate(point);
  fill_head_terms(point);
  return point;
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

std::vector<ModelPoint> expand_with_models(const std::vector<Grid>& grids, const Grid& flags,
                                           const Audience& audience) {
  std::map<std::string, std::shared_ptr<const Model>> models;
  Notes notes;
  std::vector<ModelPoint> points;
  for (const Grid& grid : overridden(grids, flags)) {
    for (Settings& given : combinations(grid, axis_names())) {
      drop_foreign_strides(given, grid);
      const std::string& name = given.try_emplace("model", "none").first->second;
      if (!models.contains(name)) models[name] = std::make_shared<const Model>(load_model(name));
      const Model& model = *models[name];
      const LayerKind& kind = chosen_kind(model, given);
      const size_t told = notes.size();
      const Settings settings =
          settings_of(model, kind, given, features_for(kind, given, audience), notes);
      // At once, since a note may explain why the point is invalid.
      std::ranges::for_each(std::span(notes).subspan(told), audience.tell);
      points.push_back({valid_point(settings), given, models[name]});
    }
  }
  if (std::ranges::all_of(points, &Point::lacks_window, &ModelPoint::point))
    throw BadInput("a rotating cache needs a window");
  return points;
}

std::vector<Point> expand(const std::vector<Grid>& grids, const Grid& flags,
                          const Audience& audience) {
  std::vector<Point> points;
  for (ModelPoint& made : expand_with_models(grids, flags, audience))
    points.push_back(std::move(made.point));
  return points;
}

}  // namespace attnlab
