// A model is the settings of one of its attention layers: a local one, where it mixes kinds.
#pragma once

#include "scenarios/axes.h"

namespace attnlab {

struct Preset {
  std::string name;
  Settings settings;
};

const std::vector<Preset>& presets();
bool is_preset(const std::string& model);

/// For a preset, "none", a config.json or the folder that holds one. Throws BadInput.
Settings model_settings(const std::string& model);

}  // namespace attnlab
