// The MLPs and embeddings, from which `tune` estimates weights and activations.
#include <algorithm>

#include "core/support/integer.h"
#include "scenarios/models/readers.h"

namespace attnlab {
namespace {

bool has_gated_mlp(Config& config) {
  if (const auto stated = config.flag({"is_gated_act"})) return *stated;
  const Json* activation = config.find({"hidden_act", "activation_function", "mlp_hidden_act"});
  if (activation == nullptr) return config.has({"intermediate_size", "ffn_config.ffn_hidden_size"});
  return std::ranges::any_of(std::array{"silu", "swiglu", "swigluoai", "situ"},
                             [&](const char* gated) { return *activation == gated; });
}

bool has_experts(Config& config) {
  const int64_t layer = config.layer();
  if (const std::string type = config.word({"mlp_layer_types"}); !type.empty())
    return type != "dense";
  if (const auto listed = config.lists_layer({"moe_layers"})) return *listed;
  if (config.lists_layer({"mlp_only_layers"}) == true) return false;
  if (config.has({"moe_layer_freq"}) && !config.count({"moe_layer_freq"})) return false;
  if (const auto period = config.count({"expert_layer_period"}))
    return layer % *period == config.count({"expert_layer_offset"}).value_or(0);
  const auto leading_dense =
      config.count({"first_k_dense_replace", "num_dense_layers", "moe_layer_start_index"});
  const auto step = config.count({"interleave_moe_layer_step", "decoder_sparse_step"});
  return layer >= leading_dense.value_or(0) && (layer + 1) % step.value_or(1) == 0;
}

class MlpReader {
 public:
  MlpReader(Config& config, int64_t hidden)
      : config_(config), hidden_(hidden), is_gated_(has_gated_mlp(config)) {}

  void read(LayerType type, ModelLayer& layer) {
    const auto experts = config_.count({"num_local_experts", "num_experts", "n_routed_experts",
                                        "moe_num_experts", "ffn_config.moe_num_experts"});
    const int64_t width =
        config_.count({"intermediate_size", "n_inner", "ffn_dim", "ffn_config.ffn_hidden_size"})
            .value_or(4 * hidden_);
    int64_t dense =
        config_.count({"dense_intermediate_size", "intermediate_size_mlp", "block_ff_dim"})
            .value_or(width);
    // LFM2 states the width that an MLP without a gate would have.
    if (config_.flag({"block_auto_adjust_ff_dim"}) == true) dense = dense * 2 / 3;
    if (!experts || type == LayerType::mlp_only || !has_experts(config_))
      return add(layer, hidden_, dense);

    const int64_t expert = config_.count({"moe_intermediate_size"}).value_or(width);
    const auto active = config_.count({"num_experts_per_tok", "num_experts_per_token", "moe_k",
                                       "top_k_experts", "moe_top_k", "ffn_config.moe_top_k"});
    add(layer, config_.count({"routed_expert_hidden_size", "moe_latent_size"}).value_or(hidden_),
        expert, *experts, active.value_or(1));
    const auto shared =
        config_.count({"n_shared_experts", "num_shared_experts", "moe_num_shared_experts"});
    add(layer, hidden_,
        config_
            .count({"shared_expert_intermediate_size", "shared_intermediate_size",
                    "moe_shared_expert_intermediate_size", "share_expert_dim"})
            .value_or(checked_product({shared.value_or(0), expert})));
    if (config_.flag({"enable_moe_block"}) == true) add(layer, hidden_, dense);
  }

 private:
  void add(ModelLayer& layer, int64_t input, int64_t width, int64_t copies = 1,
           int64_t active = 1) const {
    layer.mlp_parameters = checked_sum(
        {layer.mlp_parameters, checked_product({is_gated_ ? 3 : 2, input, width, copies})});
    layer.mlp_activations =
        checked_sum({layer.mlp_activations, checked_product({is_gated_ ? 2 : 1, width, active})});
  }

  Config& config_;
  int64_t hidden_;
  bool is_gated_;
};

/// Small Gemma models look up an embedding of its own in each layer.
int64_t layer_embedding_parameters(Config& config, int64_t hidden) {
  const int64_t dim = config.count({"hidden_size_per_layer_input"}).value_or(0);
  const int64_t rows = config.count({"vocab_size_per_layer_input"}).value_or(0);
  return checked_product({dim, rows + 3 * hidden});
}

}  // namespace

std::optional<int64_t> hidden_size_of(Config& config) {
  return config.count({"hidden_size", "n_embd", "n_embed", "d_model", "dim", "emb_dim"});
}

void read_weights(Config& config, std::span<const LayerType> types, Model& model) {
  const auto hidden = hidden_size_of(config);
  const auto vocabulary = config.count({"vocab_size"});
  if (!hidden || !vocabulary) throw BadInput("found no {}", hidden ? "vocab_size" : "hidden_size");
  model.hidden = *hidden;
  model.vocabulary = *vocabulary;
  model.tied_embeddings = config.flag({"tie_word_embeddings"}) != false;

  const auto is_mlp = [](LayerType type) {
    return type == LayerType::mlp_only || type == LayerType::experts_only;
  };
  // Where some layers are only an MLP, the others have none.
  const bool all_have_one = std::ranges::none_of(types, is_mlp);
  MlpReader mlp(config, *hidden);
  for (int64_t index = 0; index < std::ssize(types); ++index) {
    config.focus(index, std::ssize(types));
    ModelLayer& layer = model.layers[index];
    layer.mlp_parameters = layer_embedding_parameters(config, *hidden);
    if (all_have_one || is_mlp(types[index])) mlp.read(types[index], layer);
  }
}

}  // namespace attnlab
