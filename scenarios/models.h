// A model is the settings of one of its attention layers, a local one where it mixes kinds, and the
// architecture around them.
#pragma once

#include "scenarios/axes.h"
#include "scenarios/models.h"

namespace attnlab {

/// The whole model, as far as its memory depends on it.
struct Architecture {
  std::vector<bool> local;  ///< for each layer: whether it has the window or the local blocks
  int64_t hidden = 0;
  int64_t intermediate = 0;  ///< of one expert
  int64_t vocabulary = 0;
  bool tied_embeddings = false;
  bool gated = true;  ///< an MLP has three matrices, not two
  int64_t experts = 1;
  int64_t active_experts = 1;  ///< for each token

  bool operator==(const Architecture&) const = default;
};

inline constexpr int64_t max_layers = 4096;

/// Layers of which each `period`th is global, and the rest local. With 0, all are local.
std::vector<bool> layer_pattern(int64_t layers, int64_t period);

struct Preset {
  std::string name;
  Settings settings;
  Architecture architecture;
};

const std::vector<Preset>& presets();
bool is_preset(const std::string& model);

/// For a preset, "none", a config.json or the folder that holds one. Throws BadInput.
Settings model_settings(const std::string& model);
/// Likewise, but not for "none".
Architecture model_architecture(const std::string& model);

inline constexpr int64_t max_config_bytes = 16 << 20;

/// The attention settings in the text of a Hugging Face config.json. Throws BadInput.
Settings parse_model_config(const std::string& text);
/// The rest of the model in it.
Architecture parse_architecture(const std::string& text);

}  // namespace attnlab
