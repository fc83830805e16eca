#include "scenarios/scenario.h"

#include <toml++/toml.h>

#include <algorithm>

#include "scenarios/models.h"

namespace attnlab {
namespace {

std::string place_of(const Path& path, const toml::source_region& source) {
  return fmt::format("{}:{}", path.string(), source.begin.line);
}

std::string scalar_text(const GridKey& axis, const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* integer = node.as_integer()) return to_text(integer->get());
  if (const auto* real = node.as_floating_point()) return to_text(real->get());
  if (const auto* state = node.as_boolean()) return to_text(state->get());
  throw BadInput("{}: expected a number, a string, true, false, or a list of those", axis.name);
}

void read_axis(Grid& grid, const GridKey& axis, const toml::node& node, const Path& folder) {
  if (grid.contains(axis.name)) throw BadInput("{} is given twice", axis.name);
  if (const auto* list = node.as_array()) {
    if (list->empty()) throw BadInput("{} has no values", axis.name);
    for (const toml::node& item : *list) set_axis(grid, axis, scalar_text(axis, item));
  } else {
    set_axis(grid, axis, scalar_text(axis, node));
  }
  if (axis.name != "model") return;
  for (std::string& model : grid.at(axis.name)) {
    if (!is_preset(model) && looks_like_file(model, folder))
      model = (folder / model).lexically_normal();
  }
}

Grid read_grid(const toml::table& table, const Path& path, const std::vector<GridKey>& keys) {
  Grid grid;
  for (const auto& entry : table) {
    within(place_of(path, entry.first.source()), [&] {
      read_axis(grid, find_axis(keys, entry.first.str()), entry.second, path.parent_path());
    });
  }
  return grid;
}

}  // namespace

Scenario parse_scenario(std::string_view text, const Path& path,
                        const std::vector<GridKey>& keys) try {
  // The parser recurses for each part of a dotted key, and has no limit of its own.
  constexpr int64_t most_dots = 10'000;
  if (std::ranges::count(text, '.') > most_dots)
    throw BadInput("{} has too many dots: the limit is {}", path.string(), most_dots);
  toml::table table = toml::parse(text);
  Scenario scenario{.description = table["description"].value_or("")};
  table.erase("description");
  if (const toml::node* parts = table.get("sweep")) {
    if (!parts->is_array_of_tables()) {
      throw BadInput("{}: write each part as a [[sweep]] table", place_of(path, parts->source()));
    }
    for (const toml::node& part : *parts->as_array())
      scenario.grids.push_back(read_grid(*part.as_table(), path, keys));
    table.erase("sweep");
  } else {
    scenario.grids.emplace_back();
  }
  const Grid shared = read_grid(table, path, keys);
  for (Grid& grid : scenario.grids) grid.insert(shared.begin(), shared.end());
  return scenario;
} catch (const toml::parse_error& error) {
  throw BadInput("{}: {}", place_of(path, error.source()), error.description());
}

Scenario load_scenario(const std::string& name, const std::vector<GridKey>& keys) {
  const auto shipped = std::ranges::find(shipped_scenarios(), name, &ShippedScenario::name);
  if (shipped != shipped_scenarios().end()) return parse_scenario(shipped->text, name, keys);
  if (!looks_like_file(name)) throw unknown_name("scenario", name, names_of(shipped_scenarios()));
  Scenario scenario = parse_scenario(read_file(name, max_scenario_bytes), name, keys);
  if (std::ranges::all_of(scenario.grids, &Grid::empty)) throw BadInput("{} sets no axes", name);
  return scenario;
}

}  // namespace attnlab
