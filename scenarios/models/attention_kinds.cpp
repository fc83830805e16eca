// The heads, mask, score and cache of a layer that attends.
#include <algorithm>
#include <cmath>

#include "core/support/integer.h"
#include "scenarios/models/readers.h"

namespace attnlab {
namespace {

template <class T>
std::optional<T> first_of(std::initializer_list<std::optional<T>> choices) {
  for (const std::optional<T>& choice : choices) {
    if (choice) return choice;
  }
  return std::nullopt;
}

/// Any but these may scale the scores in a way of its own.
void check_rope(Config& config, const Json& rope, const std::string& name, bool is_nested = false) {
  static const std::set<std::string> types{"default",       "linear",      "dynamic", "yarn",
                                           "deepseek_yarn", "longrope",    "su",      "llama3",
                                           "mrope",         "proportional"};
  static const std::set<std::string> keys{"factor",           "alpha",
                                          "attention_factor", "attn_factor",
                                          "beta_fast",        "beta_slow",
                                          "truncate",         "mscale",
                                          "long_factor",      "short_factor",
                                          "long_mscale",      "short_mscale",
                                          "low_freq_factor",  "interleaved",
                                          "mscale_all_dim",   "finetuned",
                                          "high_freq_factor", "llama_4_scaling_beta"};
  if (!rope.is_object()) return config.doubt(name);
  for (const auto& [key, value] : rope.items()) {
    const std::string place = fmt::format("{}.{}", name, key);
    if (key == "type" || key == "rope_type") {
      const std::string type = value.is_string() ? value.get<std::string>() : value.type_name();
      if (!value.is_null() && !types.contains(type))
        config.doubt(fmt::format("{} '{}'", place, type));
    } else if (value.is_object() && !is_nested) {  // those of one type of layer
      check_rope(config, value, place, true);
    } else if (!keys.contains(key) && !is_harmless(key, value)) {
      config.doubt(place);
    }
  }
}

/// Latent models multiply their scale by the square of YaRN's mscale. Others scale q and k.
double yarn_factor(const Json& rope) {
  const auto number = [&](const char* key) {
    return rope.contains(key) && rope.at(key).is_number() ? rope.at(key).get<double>() : 0;
  };
  const auto is_default = [&](const char* key) {
    return rope.contains(key) && rope.at(key) == "default";
  };
  if (number("factor") <= 1 || is_default("rope_type") || is_default("type")) return 1;
  const double mscale = 1 + 0.1 * number("mscale_all_dim") * std::log(number("factor"));
  return mscale * mscale;
}

class AttentionReader {
 public:
  AttentionReader(Config& config, LayerType type) : config_(config), type_(type) {}

  LayerKind read() {
    read_mask();
    read_heads();
    read_score();
    read_direction();
    if (type_ == LayerType::indexed) read_lists();
    if (type_ == LayerType::pooled) read_pooled_keys();
    read_sharing();
    read_latent();
    return std::move(kind_);
  }

 private:
  template <class T>
  void set(const char* axis, const T& value) {
    kind_.attention[axis] = to_text(value);
  }
  template <class T>
  void set(const char* axis, const std::optional<T>& value) {
    if (value) set(axis, *value);
  }

  /// From keys that speak of the local layers alone.
  std::optional<int64_t> if_local(Keys keys) {
    const auto value = config_.count(keys);
    return kind_.is_local() ? value : std::nullopt;
  }

  std::optional<int64_t> if_global(Keys keys) {
    const auto value = config_.count(keys);
    return kind_.is_local() || config_.has_per_layer_config() ? std::nullopt : value;
  }

  void read_mask() {
    const auto window = window_of(config_);
    if (type_ == LayerType::sliding || type_ == LayerType::pooled) set("window", window);
    if (type_ == LayerType::chunked) set("local_block", config_.count({"attention_chunk_size"}));
    if (config_.flag({"@ignores_chunk_size"}) == true) config_.accept({"attention_chunk_size"});
    if (!kind_.is_local() && type_ == LayerType::chunked) doubt_if_absent("attention_chunk_size");
    if (!kind_.is_local() && (type_ == LayerType::sliding || type_ == LayerType::pooled))
      doubt_if_absent("sliding_window");
    kind_.name = kind_.is_local() ? "local" : "global";
  }

  /// A key that is null is switched off, but one that is absent may have another name.
  void doubt_if_absent(const char* key) {
    if (!config_.mentions(key)) config_.doubt(fmt::format("the absence of {}", key));
  }

  void read_heads() {
    const auto heads =
        first_of({config_.count({"num_attention_heads_per_layer"}),
                  if_local({"swa_num_attention_heads", "num_sliding_attention_heads",
                            "attention_other_setting.num_attention_heads"}),
                  config_.count({"num_attention_heads", "n_head", "n_heads", "num_heads",
                                 "attention_heads", "decoder_attention_heads"})});
    if (!heads)
      throw BadInput("found no num_attention_heads: is this a transformer's config.json?");
    heads_ = *heads;
    kv_heads_ = read_kv_heads();
    dim_ = read_head_dim();
    const auto v_dim = first_of({if_local({"swa_v_head_dim"}), config_.count({"v_head_dim"})});
    v_dim_ = v_dim.value_or(dim_);
    set("q_heads", heads_);
    set("kv_heads", kv_heads_);
    set("head_dim", dim_);
    set("v_dim", v_dim);
  }

  int64_t read_kv_heads() {
    const bool is_new_falcon = config_.flag({"new_decoder_architecture"}) == true;
    if (config_.flag({"multi_query"}) == true && !is_new_falcon) {
      config_.accept({"num_key_value_heads", "num_kv_heads"});
      return 1;
    }
    const int64_t usual =
        config_
            .count({"num_key_value_heads", "num_kv_heads", "n_head_kv", "n_kv_heads", "kv_n_heads",
                    "multi_query_group_num", "num_attention_groups"})
            .value_or(heads_);
    const auto global = if_global({"num_global_key_value_heads"});
    if (config_.flag({"attention_k_eq_v"}) == true && global) return *global;
    return if_local({"swa_num_key_value_heads", "attention_other_setting.num_attention_groups"})
        .value_or(checked_product({usual, if_local({"@local_kv_heads_factor"}).value_or(1)}));
  }

  int64_t read_head_dim() {
    if (const auto plain = config_.count({"qk_nope_head_dim"})) {
      config_.accept({"head_dim", "qk_head_dim"});
      return *plain + config_.count({"qk_rope_head_dim"}).value_or(0);
    }
    if (const auto dim = first_of({if_local({"swa_head_dim", "attention_other_setting.head_dim",
                                             "attention_other_setting.true_head_dim"}),
                                   if_global({"global_head_dim"}),
                                   config_.count({"head_dim", "attention_head_dim",
                                                  "attention_head_size", "kv_channels", "d_kv"})}))
      return *dim;
    const auto width = hidden_size_of(config_);
    if (!width) throw BadInput("found neither head_dim nor hidden_size");
    if (*width % heads_ != 0)
      throw BadInput("{} heads do not divide hidden_size {}", heads_, *width);
    return *width / heads_;
  }

  void read_score() {
    for (const char* key : {"attn_logit_softcapping", "attention_multiplier"})
      config_.doubt_if_foreign(key);
    if (config_.has({"floor_scale"})) config_.accept({"attn_scale"});  // Llama 4's temperature
    set("softcap", config_.real({"attn_logit_softcapping"}));
    if (config_.flag({"alibi"}) == true) set("alibi", true);
    const auto local_sinks = config_.flag({"add_swa_attention_sink_bias"});
    const auto global_sinks = config_.flag({"add_full_attention_sink_bias"});
    if (first_of({kind_.is_local() ? local_sinks : global_sinks, config_.flag({"has_sinks"})}) ==
        true)
      set("sink_logits", true);
    scale_ = read_scale();
    set("scale", scale_);
  }

  /// Absent where it is the usual one.
  std::optional<double> read_scale() {
    double factor = 1;
    for (const char* key : {"rope_scaling", "rope_parameters"}) {
      const Json* rope = config_.find({key});
      if (rope == nullptr) continue;
      check_rope(config_, *rope, key);
      if (config_.has({"qk_nope_head_dim"}) && factor == 1) factor = yarn_factor(*rope);
    }
    if (const auto fixed = config_.real({"@scale"})) {
      config_.accept({"query_pre_attn_scalar"});  // Gemma 3n has one, and does not use it
      return fixed;
    }
    if (const auto scalar = config_.real({"query_pre_attn_scalar"})) {
      config_.doubt_if_foreign("query_pre_attn_scalar");
      if (*scalar <= 0) throw BadInput("query_pre_attn_scalar must be above 0, got {}", *scalar);
      return 1 / std::sqrt(*scalar);
    }
    if (const auto scale = config_.real({"attention_multiplier", "softmax_scale"})) return scale;
    if (config_.flag({"scale_attn_weights"}) == false) return 1;
    return factor == 1 ? std::nullopt : std::optional(factor * usual_scale());
  }

  double usual_scale() const { return 1 / std::sqrt(static_cast<double>(dim_)); }

  bool sees_both_ways() {
    const char* key = "use_bidirectional_attention";
    const bool is_causal = config_.flag({"is_causal"}) != false;
    if (const Json* value = config_.find({key}); value == nullptr || !value->is_string())
      return config_.flag({key}) == true || !is_causal;
    // With "vision", only the tokens of an image see each other both ways.
    const std::string reach = config_.word({key});
    if (reach != "all" && reach != "vision") config_.doubt(fmt::format("{} '{}'", key, reach));
    return reach == "all" || !is_causal;
  }

  void read_direction() {
    if (!sees_both_ways()) return;
    set("causal", false);
    if (!kind_.attention.contains("window")) return;
    const int64_t window = window_of(config_).value();
    const bool spans_both_sides = config_.flag({"@window_spans_both_sides"}) == true;
    if (!spans_both_sides) config_.doubt("sliding_window in attention that is not causal");
    const int64_t reach = spans_both_sides ? window / 2 : window - 1;
    set("window", reach + 1);
    set("lookahead", reach);
  }

  void read_lists() {
    if (const auto tokens = config_.count({"index_topk"})) {
      set("top_k", tokens);
    } else if (const auto blocks = config_.count(
                   {"index_topk_blocks", "sparse_attention_config.sparse_topk_blocks"})) {
      set("top_k", blocks);
      set("index_block",
          config_.count({"index_block_size", "sparse_attention_config.sparse_block_size"}));
      kind_.attention["list_heads"] = "kv";
      const char* no_values = "sparse_attention_config.sparse_disable_index_value";
      if (config_.flag({no_values}) == false) config_.doubt(no_values);
    } else {
      return config_.doubt("how indexed layers choose their keys");
    }
    const bool has_indexer = has_own_indexer();
    kind_.name = has_indexer ? "sparse" : "sparse-reusing";
    if (has_indexer) kind_.indexer = {read_indexer_dim()};
  }

  int64_t read_indexer_dim() {
    const auto dim = config_.count({"index_head_dim", "sparse_attention_config.sparse_index_dim"});
    if (!dim) config_.doubt("the absence of index_head_dim");
    return dim.value_or(0);
  }

  /// A layer without one takes the lists of an earlier layer.
  bool has_own_indexer() {
    const int64_t period = config_.count({"index_topk_freq"}).value_or(1);
    const int64_t offset = config_.has({"index_skip_topk_offset"})
                               ? config_.count({"index_skip_topk_offset"}).value_or(0)
                               : 2;
    const std::string type = config_.word({"indexer_types"});
    if (type.empty()) return std::max<int64_t>(config_.layer() - offset + 1, 0) % period == 0;
    if (type != "full" && type != "shared") config_.doubt(fmt::format("indexer_types '{}'", type));
    return type != "shared";
  }

  /// DeepSeek-V4's. Its finer pools overlap, and an indexer picks among them.
  void read_pooled_keys() {
    const auto fine = config_.count({"compress_rates.compressed_sparse_attention"}).value_or(4);
    const auto coarse =
        config_.count({"compress_rates.heavily_compressed_attention"}).value_or(128);
    const bool is_named_fine = config_.word({"layer_types"}) == "compressed_sparse_attention";
    const int64_t ratio =
        config_.count({"compress_ratios"}).value_or(is_named_fine ? fine : coarse);
    if (ratio != fine && ratio != coarse) config_.doubt(fmt::format("compress_ratios {}", ratio));
    kind_.name = fmt::format("pooled-{}", ratio);
    set("extra_ratio", ratio);
    if (ratio == fine) {
      set("extra_top_k", config_.count({"index_topk"}));
      kind_.indexer = {read_indexer_dim(), ratio};
    }
    // The tokens of pools that are still open wait with a value and a gate for each channel.
    const int64_t open_pools = ratio == fine ? 2 : 1;
    kind_.state.elements =
        checked_product({open_pools * ratio, 2 * open_pools, dim_ + kind_.indexer.dim});
  }

  void read_sharing() {
    const int64_t sharing = config_.count({"num_kv_shared_layers"}).value_or(0);
    if (sharing >= config_.layers()) config_.doubt("num_kv_shared_layers, which leaves no cache");
    kind_.shares_cache = config_.layer() >= config_.layers() - sharing;
    if (kind_.shares_cache) kind_.name += "-shared";
    // Where K and V come from one projection, their norms differ, so both are still cached.
    const bool has_one_projection = config_.flag({"attention_k_eq_v"}) == true && !kind_.is_local();
    const bool has_gate = config_.flag({"attn_output_gate", "mla_use_output_gate"}) == true;
    if (!kind_.shares_cache && !has_one_projection && !has_gate) return;
    const int64_t kv = kind_.shares_cache ? 0 : dim_ + (has_one_projection ? 0 : v_dim_);
    kind_.parameters = checked_product(
        {hidden(), checked_sum({checked_product({heads_, dim_ + v_dim_ * (has_gate ? 2 : 1)}),
                                checked_product({kv_heads_, kv})})});
  }

  void read_latent() {
    if (config_.flag({"@key_is_value"}) == true || config_.has({"compress_ratios"})) {
      config_.accept({"qk_rope_head_dim"});  // they lie within head_dim
      make_latent(dim_, dim_);
      const int64_t rank = config_.count({"o_lora_rank"}).value_or(0);
      const int64_t groups = config_.count({"o_groups"}).value_or(1);
      kind_.parameters = checked_sum({query_parameters(), checked_product({hidden(), dim_}),
                                      checked_product({rank, heads_, dim_}),
                                      checked_product({rank, groups, hidden()})});
    } else if (config_.has({"qk_nope_head_dim"})) {
      doubt_if_absent("v_head_dim");
      const auto rank = config_.count({"kv_lora_rank"});
      if (!rank) return doubt_if_absent("kv_lora_rank");
      const int64_t rotary = config_.count({"qk_rope_head_dim"}).value_or(0);
      set("scale", scale_.value_or(usual_scale()));
      make_latent(*rank + rotary, *rank);
      if (!scale_) kind_.expanded.erase("scale");
      kind_.parameters =
          checked_sum({query_parameters(), checked_product({hidden(), *rank + rotary}),
                       checked_product({*rank, heads_, dim_ - rotary + v_dim_}),
                       checked_product({hidden(), heads_, v_dim_})});
    }
  }

  void make_latent(int64_t dim, int64_t v_dim) {
    kind_.expanded = kind_.attention;
    set("latent", true);
    set("kv_heads", 1);
    set("head_dim", dim);
    set("v_dim", v_dim);
  }

  int64_t query_parameters() {
    const auto rank = config_.count({"q_lora_rank"});
    return checked_sum({checked_product({rank.value_or(0), hidden()}),
                        checked_product({rank.value_or(hidden()), heads_, dim_})});
  }

  int64_t hidden() { return hidden_size_of(config_).value_or(0); }

  Config& config_;
  LayerType type_;
  LayerKind kind_;
  // Of the expanded form, in a latent layer.
  int64_t heads_ = 0, kv_heads_ = 0, dim_ = 0, v_dim_ = 0;
  std::optional<double> scale_;
};

}  // namespace

LayerKind attention_kind(Config& config, LayerType type) {
  return AttentionReader(config, type).read();
}

}  // namespace attnlab
