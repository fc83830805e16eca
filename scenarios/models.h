// Models by name, and the settings of their layers. docs/models.md gives the rules.
#pragma once

#include "core/attention/terms.h"
#include "scenarios/models/model.h"

namespace attnlab {

struct Preset {
  std::string name;
  const char* config;
};

const std::vector<Preset>& presets();
bool is_preset(const std::string& model);

inline constexpr int64_t max_config_bytes = 16 << 20;

/// From the text of a Hugging Face config.json. Throws BadInput.
Model parse_model_config(std::string text);

/// A preset, a config.json or the folder that holds one. "none" has no layers. Throws BadInput.
Model load_model(const std::string& name);

/// What users should hear about a model, each line once.
using Notes = std::vector<std::string>;

void add_note(Notes& notes, const std::string& note);
/// On standard error.
void print_note(const std::string& note);

/// Adds what was not understood of its config, if anything.
void note_doubts(const Model& model, Notes& notes);

inline constexpr Features every_feature = ~Features{0};

/// The features without which code gets a simpler form of this kind of layer.
Features features_used_by(const LayerKind& kind);

/// The kind that `given` names under "layer", or else the default. Throws BadInput.
const LayerKind& chosen_kind(const Model& model, const Settings& given);

/// `given`, and under it the kind's settings in a form that code with the `declared` features
/// takes. A feature that `given` itself turns on or off stays so.
Settings settings_of(const Model& model, const LayerKind& kind, Settings given, Features declared,
                     Notes& notes);

/// The part of `given` that holds for this kind where all of a model's layers are sized: a window
/// is for the local ones.
Settings share_of(const Model& model, const LayerKind& kind, Settings given);

/// For `given` with a "model" and perhaps a "layer": loads, chooses and gives settings_of.
Settings with_model(const Settings& given, Features declared, Notes& notes);

/// What a token adds beside the layer's KV cache, for as long as its request lasts: its share of
/// the extra keys and of the indexer's.
int64_t side_bytes_per_token(const LayerKind& kind, const Layer& layer);

}  // namespace attnlab
