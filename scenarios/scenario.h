// Scenario files: grids of axes in TOML. docs/sweeps.md gives the format.
#pragma once

#include "core/formats/file.h"
#include "scenarios/grid.h"

namespace attnlab {

struct Scenario {
  std::string description;
  std::vector<Grid> grids;
};

struct ShippedScenario {
  std::string name;
  std::string_view text;
};

inline constexpr int64_t max_scenario_bytes = 1 << 20;

/// The files of scenarios/files, compiled in.
const std::vector<ShippedScenario>& shipped_scenarios();

/// `path` names the text in messages, and relative model paths start from its folder.
Scenario parse_scenario(std::string_view text, const Path& path,
                        const std::vector<GridKey>& keys = sweep_keys());

/// A shipped scenario by name, else a file. Throws BadInput.
Scenario load_scenario(const std::string& name, const std::vector<GridKey>& keys = sweep_keys());

}  // namespace attnlab
