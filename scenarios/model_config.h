#pragma once

#include "scenarios/models.h"

namespace attnlab {

inline constexpr int64_t max_config_bytes = 16 << 20;

/// The attention settings in the text of a Hugging Face config.json. Throws BadInput.
Settings parse_model_config(const std::string& text);
/// The rest of the model in it.
Architecture parse_architecture(const std::string& text);

}  // namespace attnlab
