#include "scenarios/models.h"

#include <algorithm>
#include <cmath>

#include "core/formats/json.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

using Keys = std::initializer_list<const char*>;

/// A config leaves out what equals its class's defaults in transformers, above all under
/// text_config. These are the defaults that the general rules below would get wrong.
const Json& class_defaults() {
  static const Json defaults = parse_json(R"({
    "llama":       {"hidden_size": 4096, "num_attention_heads": 32, "num_hidden_layers": 32,
                    "intermediate_size": 11008, "vocab_size": 32000, "tie_word_embeddings": false},
    "mistral":     {"hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8,
                    "sliding_window": 4096, "num_hidden_layers": 32, "intermediate_size": 14336,
                    "vocab_size": 32000, "tie_word_embeddings": false},
    "gemma":       {"num_attention_heads": 16, "num_key_value_heads": 16, "head_dim": 256,
                    "num_hidden_layers": 28, "vocab_size": 256000, "is_gated_act": true},
    "gemma2":      {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
                    "query_pre_attn_scalar": 256, "sliding_window": 4096,
                    "attn_logit_softcapping": 50, "sliding_window_pattern": 2,
                    "num_hidden_layers": 26, "vocab_size": 256000, "is_gated_act": true},
    "gemma3_text": {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
                    "query_pre_attn_scalar": 256, "sliding_window": 4096,
                    "sliding_window_pattern": 6, "num_hidden_layers": 26, "vocab_size": 262208,
                    "is_gated_act": true},
    "cohere2":     {"sliding_window_pattern": 4},
    "qwen2":       {"hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 32,
                    "use_sliding_window": false, "sliding_window": 4096},
    "qwen2_moe":   {"num_key_value_heads": 16, "use_sliding_window": false, "sliding_window": 4096},
    "qwen3":       {"num_key_value_heads": 32, "head_dim": 128, "use_sliding_window": false,
                    "sliding_window": 4096},
    "qwen3_moe":   {"num_key_value_heads": 4, "use_sliding_window": false, "sliding_window": 4096},
    "mixtral":     {"num_key_value_heads": 8},
    "ministral":   {"num_key_value_heads": 8, "sliding_window": 4096},
    "llama4_text": {"num_attention_heads": 40, "num_key_value_heads": 8, "head_dim": 128,
                    "attention_chunk_size": 8192, "no_rope_layer_interval": 4,
                    "n_shared_experts": 1, "tie_word_embeddings": false},
    "gpt_oss":     {"head_dim": 64, "sliding_window": 128, "has_sinks": true,
                    "num_key_value_heads": 8, "sliding_window_pattern": 2},
    "falcon":      {"multi_query": true},
    "gpt_bigcode": {"multi_query": true},
    "gpt_neo":     {"attention_multiplier": 1},
    "bloom":       {"alibi": true},
    "mpt":         {"alibi": true}
  })");
  return defaults;
}

/// The language model's settings. A key that is null counts as switched off.
class Config {
 public:
  explicit Config(const Json& whole) {
    if (!whole.is_object()) throw BadInput("expected a JSON object");
    const Json* text = &whole;
    for (const char* key : {"thinker_config", "text_config", "llm_config", "language_config"}) {
      if (!text->contains(key) || text->at(key).is_null()) continue;
      text = &text->at(key);
      require_object(*text, key);
    }
    const auto merge = [&](const Json& object) {
      for (const auto& item : object.items()) values_[item.key()] = &item.value();
    };
    merge(*text);
    if (const Json* nested = find({"attn_config"}); nested != nullptr) {
      require_object(*nested, "attn_config");
      merge(*nested);
    }
    if (const std::string type = word({"model_type"}); class_defaults().contains(type)) {
      for (const auto& item : class_defaults().at(type).items())
        values_.try_emplace(item.key(), &item.value());
    }
  }

  /// The value of the first of these keys that is set.
  const Json* find(Keys keys) const {
    const char* key = first_set(keys);
    return key == nullptr ? nullptr : values_.at(key);
  }

  std::optional<double> real(Keys keys) const {
    const Json* value = find(keys);
    if (value == nullptr) return std::nullopt;
    if (!value->is_number())
      throw BadInput("{} must be a number, not {}", first_set(keys), value->type_name());
    return value->get<double>();
  }

  /// Some configs write 0 or -1 for a feature that is off.
  std::optional<int64_t> count(Keys keys) const {
    const double value = real(keys).value_or(0);
    if (value != std::floor(value) || value > max_position) {
      throw BadInput("{} must be a whole number of at most {}, got {}", first_set(keys),
                     max_position, value);
    }
    return value > 0 ? std::optional(static_cast<int64_t>(value)) : std::nullopt;
  }

  /// Empty if it is not set.
  std::string word(Keys keys) const {
    const Json* value = find(keys);
    return value == nullptr ? "" : as_word(*value, first_set(keys));
  }

  std::optional<std::vector<std::string>> words(Keys keys) const {
    const Json* list = find(keys);
    if (list == nullptr) return std::nullopt;
    if (!list->is_array())
      throw BadInput("{} must be a list, not {}", first_set(keys), list->type_name());
    std::vector<std::string> all;
    for (const Json& each : *list)
      all.push_back(as_word(each, fmt::format("{}[{}]", first_set(keys), all.size())));
    return all;
  }

  bool is(const char* key, bool state) const {
    const Json* value = find({key});
    if (value == nullptr) return false;
    if (*value == 0 || *value == 1) return (*value == 1) == state;
    if (!value->is_boolean())
      throw BadInput("{} must be true or false, not {}", key, value->type_name());
    return *value == state;
  }

  /// Whether some layer's type has this word in it; true if the config does not list them.
  bool has_layer(const char* part) const {
    const auto types = words({"layer_types"});
    return !types || std::ranges::any_of(*types, [&](const std::string& type) {
      return type.find(part) != std::string::npos;
    });
  }

 private:
  static void require_object(const Json& value, const char* name) {
    if (!value.is_object()) throw BadInput("{} must be an object, not {}", name, value.type_name());
  }

  static std::string as_word(const Json& value, std::string_view name) {
    if (!value.is_string()) throw BadInput("{} must be text, not {}", name, value.type_name());
    return value.get<std::string>();
  }

  const char* first_set(Keys keys) const {
    for (const char* key : keys) {
      if (values_.contains(key) && !values_.at(key)->is_null()) return key;
    }
    return nullptr;
  }

  std::map<std::string, const Json*> values_;
};

std::optional<int64_t> hidden_size_of(const Config& config) {
  return config.count({"hidden_size", "n_embd", "n_embed", "d_model", "dim", "emb_dim"});
}

int64_t head_dim_of(const Config& config, int64_t heads) {
  // Latent attention, in its expanded form.
  if (const auto plain = config.count({"qk_nope_head_dim"})) {
    return *plain + config.count({"qk_rope_head_dim"}).value_or(0);
  }
  if (const auto dim = config.count(
          {"head_dim", "attention_head_dim", "attention_head_size", "kv_channels", "d_kv"}))
    return *dim;
  const auto width = hidden_size_of(config);
  if (!width) throw BadInput("found neither head_dim nor hidden_size");
  if (*width % heads != 0) throw BadInput("{} heads do not divide hidden_size {}", heads, *width);
  return *width / heads;
}

int64_t kv_heads_of(const Config& config, int64_t heads) {
  if (config.is("multi_query", true) && !config.is("new_decoder_architecture", true)) return 1;
  return config
      .count({"num_key_value_heads", "num_kv_heads", "n_head_kv", "n_kv_heads", "kv_n_heads",
              "multi_query_group_num"})
      .value_or(heads);
}

std::optional<int64_t> window_of(const Config& config) {
  if (config.is("use_sliding_window", false) || !config.has_layer("sliding")) return std::nullopt;
  // So many layers come before the first with a window, except in Qwen's mixtures of experts.
  const auto leading_global = config.count({"max_window_layers"});
  if (leading_global &&
      leading_global >= config.count({"num_hidden_layers"}).value_or(max_layers) &&
      config.find({"layer_types"}) == nullptr && !config.word({"model_type"}).ends_with("_moe"))
    return std::nullopt;
  // GPT-Neo's window_size is a number of keys only beside its list of layer kinds.
  if (config.find({"attention_layers"}) != nullptr) return config.count({"window_size"});
  return config.count({"sliding_window", "sliding_window_size", "attention_window_size"});
}

Settings settings_of(const Config& config) {
  const auto heads = config.count({"num_attention_heads", "n_head", "n_heads", "num_heads",
                                   "attention_heads", "decoder_attention_heads"});
  if (!heads) throw BadInput("found no num_attention_heads: is this a transformer's config.json?");
  if (const Json* both = config.find({"use_bidirectional_attention"});
      both != nullptr && *both == true)
    throw BadInput(
        "use_bidirectional_attention is not understood: give the heads and the mask as axes");
  Settings settings;
  const auto set = [&](const char* axis, const auto& value) {
    if (value) settings[axis] = to_text(value);
  };
  set("q_heads", heads);
  set("kv_heads", std::optional(kv_heads_of(config, *heads)));
  set("head_dim", std::optional(head_dim_of(config, *heads)));
  set("v_dim", config.count({"v_head_dim"}));
  set("window", window_of(config));
  if (config.has_layer("chunked")) set("local_block", config.count({"attention_chunk_size"}));
  set("softcap", config.real({"attn_logit_softcapping"}));
  set("scale", config.real({"attention_multiplier", "softmax_scale"}));
  if (const auto scalar = config.real({"query_pre_attn_scalar"}))
    settings["scale"] = to_text(1 / std::sqrt(*scalar));
  set("alibi", config.is("alibi", true));
  set("sink_logits", config.is("has_sinks", true));
  return settings;
}

std::vector<bool> local_layers_of(const Config& config) {
  const auto layers = config.count({"num_hidden_layers", "n_layer", "n_layers", "num_layers"});
  if (!layers) throw BadInput("found no num_hidden_layers");
  require_range("num_hidden_layers", *layers, 1, max_layers);
  const auto types = config.words({"layer_types", "attention_layers"});
  if (!types) {
    const auto period = config.count({"sliding_window_pattern", "no_rope_layer_interval"});
    std::vector<bool> local = layer_pattern(*layers, period.value_or(0));
    const int64_t leading_global = config.count({"max_window_layers"}).value_or(0);
    std::fill_n(local.begin(), std::min(leading_global, *layers), false);
    return local;
  }
  if (std::ssize(*types) != *layers) {
    throw BadInput("{} layer types are listed for {} layers", types->size(), *layers);
  }
  std::vector<bool> local;
  for (const std::string& type : *types) {
    local.push_back(type == "local" || type.starts_with("sliding") || type.starts_with("chunked"));
  }
  return local;
}

bool has_gated_mlp(const Config& config) {
  const Json* activation = config.find({"hidden_act", "activation_function"});
  if (config.is("is_gated_act", true)) return true;
  if (activation == nullptr) return config.find({"intermediate_size"}) != nullptr;
  return *activation == "silu" || *activation == "swiglu";
}

Architecture architecture_of(const Config& config) {
  Architecture model{.local = local_layers_of(config)};
  const auto hidden = hidden_size_of(config);
  const auto vocabulary = config.count({"vocab_size"});
  if (!hidden || !vocabulary) throw BadInput("found no {}", hidden ? "vocab_size" : "hidden_size");
  model.hidden = *hidden;
  model.vocabulary = *vocabulary;
  model.intermediate =
      config.count({"moe_intermediate_size", "intermediate_size", "n_inner", "ffn_dim"})
          .value_or(4 * model.hidden);
  model.tied_embeddings = !config.is("tie_word_embeddings", false);
  model.gated = has_gated_mlp(config);
  const int64_t shared = config.count({"n_shared_experts"}).value_or(0);
  model.experts =
      shared + config.count({"num_local_experts", "num_experts", "n_routed_experts"}).value_or(1);
  model.active_experts = shared + config.count({"num_experts_per_tok"}).value_or(1);
  return model;
}

template <class Read>
auto read_json(std::string text, const Read& read) try {
  // Python writes these three words, which are not JSON, and published configs have them.
  for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
    for (size_t at = 0; (at = text.find(word, at)) != std::string::npos;) {
      text.replace(at, word.size(), "null");
    }
  }
  const Json whole = parse_json(text);
  return read(Config(whole));
} catch (const Json::exception& error) {
  throw BadInput("not a valid config: {}", error.what());
}

}  // namespace

Settings parse_model_config(const std::string& text) { return read_json(text, settings_of); }

Architecture parse_architecture(const std::string& text) {
  return read_json(text, architecture_of);
}

}  // namespace attnlab
