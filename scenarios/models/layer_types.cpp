// Which layer is of which type. Families say it in many ways, and each rule below is one of them.
#include <algorithm>

#include "scenarios/models/readers.h"

namespace attnlab {
namespace {

using Verdict = std::optional<LayerType>;

const char* type_list_key(const Config& config) {
  for (const char* key : {"layer_types", "attention_layers", "layers_block_type"}) {
    if (config.has({key})) return key;
  }
  return nullptr;
}

Verdict by_name(Config& config) {
  static const std::map<std::string, LayerType> types{
      {"full_attention", LayerType::full},
      {"attention", LayerType::full},
      {"global", LayerType::full},
      {"sliding_attention", LayerType::sliding},
      {"local", LayerType::sliding},
      {"chunked_attention", LayerType::chunked},
      {"indexed_attention", LayerType::indexed},
      {"deepseek_sparse_attention", LayerType::indexed},
      {"minimax_m3_sparse", LayerType::indexed},
      {"compressed_sparse_attention", LayerType::pooled},
      {"heavily_compressed_attention", LayerType::pooled},
      {"linear_attention", LayerType::recurrent},
      {"mamba", LayerType::recurrent},
      {"conv", LayerType::recurrent},
      {"hybrid", LayerType::hybrid},
      {"mlp", LayerType::mlp_only},
      {"moe", LayerType::experts_only}};
  const char* key = type_list_key(config);
  if (key == nullptr) return std::nullopt;
  const Json& names = *config.list({key});
  if (names.empty()) return LayerType::full;
  const std::string name =
      as_word(names.at(config.layer()), fmt::format("{}[{}]", key, config.layer()));
  config.accept({"attention_types"});  // GPT-Neo's short form of attention_layers
  if (types.contains(name)) return types.at(name);
  config.doubt(fmt::format("{} '{}'", key, name));
  if (name.find("sliding") != std::string::npos) return LayerType::sliding;
  return name.find("chunked") != std::string::npos ? LayerType::chunked : LayerType::full;
}

/// A pattern with a letter for each layer, which repeats.
Verdict by_letter(Config& config, const char* key, const std::map<char, LayerType>& types) {
  const std::string pattern = config.word({key});
  if (pattern.empty()) return std::nullopt;
  const char letter = pattern[config.layer() % pattern.size()];
  if (types.contains(letter)) return types.at(letter);
  config.doubt(fmt::format("{} '{}'", key, letter));
  return LayerType::full;
}

/// A list with 0 or 1 for each layer.
Verdict by_bit(Config& config, const char* key, LayerType zero, LayerType one) {
  if (!config.has({key})) return std::nullopt;
  const double bit = config.real({key}).value_or(0);
  if (bit != 0 && bit != 1) config.doubt(fmt::format("{} {}", key, bit));
  return bit == 0 ? zero : one;
}

/// Every so manyth layer has full attention.
Verdict by_period(Config& config, Keys keys, LayerType others) {
  const auto period = config.count(keys);
  if (!period) return std::nullopt;
  return (config.layer() + 1) % *period == 0 ? LayerType::full : others;
}

Verdict by_numbers_of_attention_layers(Config& config) {
  auto attends = config.lists_layer({"attn_layer_indices", "full_attn_idxs"});
  if (const auto full = config.lists_layer({"linear_attn_config.full_attn_layers"}, 1)) {
    attends = full;
    const char* others = "linear_attn_config.kda_layers";
    if (config.lists_layer({others}, 1) == full) config.doubt(others);
  }
  if (const auto period = config.count({"attn_layer_period"}))
    attends = config.layer() % *period == config.count({"attn_layer_offset"}).value_or(0);
  if (!attends) return std::nullopt;
  return *attends ? LayerType::full : LayerType::recurrent;
}

Verdict by_compression(Config& config) {
  if (!config.has({"compress_ratios"})) return std::nullopt;
  return config.count({"compress_ratios"}) ? LayerType::pooled : LayerType::sliding;
}

Verdict by_sparsity(Config& config) {
  const Verdict type = by_bit(config, "sparse_attention_config.sparse_attention_freq",
                              LayerType::full, LayerType::indexed);
  return config.flag({"sparse_attention_config.use_sparse_attention"}) == false ? Verdict() : type;
}

Verdict by_window_pattern(Config& config) {
  const Keys keys{"sliding_window_pattern", "_sliding_window_pattern",
                  "global_attn_every_n_layers"};
  if (const Json* pattern = config.find(keys); pattern == nullptr || !pattern->is_string())
    return by_period(config, keys, LayerType::sliding);
  return by_letter(config, "sliding_window_pattern",
                   {{'L', LayerType::sliding}, {'G', LayerType::full}});
}

bool has_rope(Config& config) {
  if (const Json* list = config.find({"no_rope_layers"}); list != nullptr && !list->empty())
    return config.flag({"no_rope_layers"}).value_or(true);
  const auto period = config.count({"no_rope_layer_interval"});
  return !period || (config.layer() + 1) % *period != 0;
}

/// Where a config has a window and no pattern. The one place that reads max_window_layers.
bool has_window(Config& config) {
  const int64_t layer = config.layer();
  const int64_t edge = config.count({"max_window_layers"}).value_or(0);
  const std::string rule = config.word({"@windows"});
  if (!window_of(config)) return false;
  if (rule == "even_before_edge") return layer % 2 == 0 && layer < edge;
  if (rule == "without_rope") return !has_rope(config);
  return rule == "all" || layer >= edge;
}

LayerType by_other_keys(Config& config) {
  if (has_window(config)) return LayerType::sliding;
  if (config.has({"attention_chunk_size"}) && has_rope(config)) return LayerType::chunked;
  return config.has({"index_topk"}) ? LayerType::indexed : LayerType::full;
}

/// What a family's code does where its config is silent.
Verdict by_family(Config& config) {
  const std::string rule = config.word({"@layers"});
  if (rule == "hybrid") return LayerType::hybrid;
  if (rule == "listed") config.doubt("the absence of layer_types");
  return std::nullopt;
}

LayerType stated_type(Config& config) {
  using enum LayerType;
  // Every rule runs, so that a config may say the same thing twice. The first that applies wins.
  const std::array verdicts{
      by_name(config),
      by_compression(config),
      by_sparsity(config),
      by_bit(config, "hybrid_layer_pattern", full, sliding),
      by_letter(config, "hybrid_override_pattern",
                {{'*', full}, {'M', recurrent}, {'-', mlp_only}, {'E', experts_only}}),
      by_numbers_of_attention_layers(config),
      by_period(config, {"full_attention_interval", "layer_group_size"}, recurrent),
      by_window_pattern(config),
      by_bit(config, "attn_type_list", recurrent, full)};
  const LayerType otherwise = by_other_keys(config);
  for (const Verdict& verdict : verdicts) {
    if (verdict) return *verdict;
  }
  return by_family(config).value_or(otherwise);
}

}  // namespace

std::optional<int64_t> listed_layers(Config& config) {
  const char* key = type_list_key(config);
  if (key == nullptr) return std::nullopt;
  return std::ssize(*config.list({key}));
}

std::optional<int64_t> window_of(Config& config) {
  // GPT-Neo's window_size is a number of keys only beside its list of layer kinds.
  const auto window =
      config.has({"attention_layers"})
          ? config.count({"window_size"})
          : config.count({"sliding_window", "sliding_window_size", "attention_window_size"});
  return config.flag({"use_sliding_window"}) == false ? std::nullopt : window;
}

LayerType layer_type_of(Config& config) {
  const LayerType type = stated_type(config);
  const bool is_last = config.layer() + 1 == config.layers();
  if (is_last && config.flag({"@last_layer_is_global"}) == true) return LayerType::full;
  return type;
}

}  // namespace attnlab
