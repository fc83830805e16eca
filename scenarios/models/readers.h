// The parts of reading a config. Each tells of the layer that the config is focused on.
#pragma once

#include "scenarios/models/config.h"
#include "scenarios/models/model.h"

namespace attnlab {

enum class LayerType {
  full,
  sliding,
  chunked,
  indexed,  ///< each query has a list of keys
  pooled,   ///< a window, and one more key for every so many tokens
  recurrent,
  hybrid,  ///< full attention beside a recurrent state
  mlp_only,
  experts_only,
};

/// How many layers the config lists the types of, if it does.
std::optional<int64_t> listed_layers(Config& config);
LayerType layer_type_of(Config& config);

std::optional<int64_t> hidden_size_of(Config& config);
std::optional<int64_t> window_of(Config& config);

/// For any type that attends.
LayerKind attention_kind(Config& config, LayerType type);
LayerKind recurrent_kind(Config& config);

/// Fills in the model's sizes and each layer's MLP, given the type of each. Throws BadInput.
void read_weights(Config& config, std::span<const LayerType> types, Model& model);

}  // namespace attnlab
