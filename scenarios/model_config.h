#pragma once

#include "scenarios/axes.h"

namespace attnlab {

inline constexpr int64_t max_config_bytes = 16 << 20;

/// The attention settings in the text of a Hugging Face config.json. Throws BadInput.
Settings parse_model_config(const std::string& text);

}  // namespace attnlab
