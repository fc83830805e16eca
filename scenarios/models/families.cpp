// The families whose code is known to do with attention just what their keys and this table say.
// tests/libraries/test_configs.py holds each to its classes in transformers.
#include <algorithm>

#include "scenarios/models/config.h"

namespace attnlab {
namespace {

/// By model_type. A config may leave out what equals its class's defaults, so a row has those that
/// the general rules would get wrong. A key with @ stands for what the code does without a key:
///
///   @scale                    a fixed scale
///   @layers                   "hybrid": all have attention and a state; "listed": the config must
///                             say which is which
///   @windows                  which layers have the window, where max_window_layers does not mean
///                             the first that has it
///   @last_layer_is_global     whatever layer_types says
///   @window_spans_both_sides  in attention that is not causal, each side gets half
///   @key_is_value             one vector serves as both
///   @local_kv_heads_factor    local layers have so many times the KV heads
///   @ignores_chunk_size       attention_chunk_size is set, and unused
constexpr std::string_view family_table = R"({
    "afmoe": {"head_dim": 128, "global_attn_every_n_layers": 4, "sliding_window": 1024},
    "axk1": {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "v_head_dim": 128,
      "qk_nope_head_dim": 128},
    "axk2": {"kv_lora_rank": 128, "qk_rope_head_dim": 32, "v_head_dim": 64, "qk_nope_head_dim": 64,
      "index_topk": 2048, "index_head_dim": 128},
    "bailing_hybrid": {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "v_head_dim": 128,
      "qk_nope_head_dim": 128, "short_conv_kernel_size": 4, "layer_group_size": 6},
    "bamba": {"num_key_value_heads": 8, "mamba_n_heads": 128, "mamba_n_groups": 1,
      "mamba_d_state": 256, "mamba_d_conv": 4, "mamba_expand": 2, "@layers": "listed"},
    "beam": {"num_key_value_heads": 8, "sliding_window": 512, "head_dim": 128, "@layers": "listed"},
    "bitnet": {"num_key_value_heads": 5, "is_gated_act": true},
    "bloom": {"alibi": true},
    "cohere2": {"sliding_window": 4096, "sliding_window_pattern": 4},
    "cwm": {"num_key_value_heads": 8, "head_dim": 128, "sliding_window": 8192,
      "sliding_window_pattern": "GLLL"},
    "dbrx": {"kv_n_heads": 1},
    "deepseek_v2": {"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64,
      "v_head_dim": 128},
    "deepseek_v3": {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "v_head_dim": 128,
      "qk_nope_head_dim": 128},
    "deepseek_v32": {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "v_head_dim": 128,
      "qk_nope_head_dim": 128, "index_topk": 2048, "index_head_dim": 128},
    "deepseek_v4": {"num_key_value_heads": 1, "head_dim": 512, "sliding_window": 128,
      "index_head_dim": 128, "index_topk": 512, "has_sinks": true, "@key_is_value": true,
      "@layers": "listed"},
    "dots1": {"num_key_value_heads": 32, "sliding_window": 4096, "max_window_layers": 62},
    "ernie4_5": {"num_key_value_heads": 2, "head_dim": 128},
    "ernie4_5_moe": {"num_key_value_heads": 4},
    "exaone": {"num_key_value_heads": 8},
    "exaone4": {"num_key_value_heads": 32, "sliding_window": 4096, "sliding_window_pattern": 4},
    "exaone_moe": {"num_key_value_heads": 32, "sliding_window": 4096, "sliding_window_pattern": 4},
    "falcon": {"multi_query": true},
    "falcon_h1": {"num_key_value_heads": 8, "mamba_d_ssm": 1024, "mamba_n_heads": 128,
      "mamba_n_groups": 1, "mamba_d_state": 256, "mamba_d_conv": 4, "mamba_expand": 2,
      "@layers": "hybrid"},
    "gemma": {"num_key_value_heads": 16, "head_dim": 256, "num_attention_heads": 16,
      "num_hidden_layers": 28, "vocab_size": 256000, "is_gated_act": true},
    "gemma2": {"num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
      "sliding_window": 4096, "attn_logit_softcapping": 50, "num_attention_heads": 8,
      "sliding_window_pattern": 2, "num_hidden_layers": 26, "vocab_size": 256000,
      "is_gated_act": true},
    "gemma3_text": {"num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
      "sliding_window": 4096, "num_attention_heads": 8, "sliding_window_pattern": 6,
      "num_hidden_layers": 26, "vocab_size": 262208, "is_gated_act": true,
      "@window_spans_both_sides": true},
    "gemma3n_text": {"num_key_value_heads": 2, "head_dim": 256, "sliding_window": 512,
      "num_kv_shared_layers": 15, "sliding_window_pattern": 5, "@scale": 1},
    "gemma4_text": {"num_key_value_heads": 4, "head_dim": 256, "sliding_window": 512,
      "sliding_window_pattern": 6, "global_head_dim": 512, "@scale": 1,
      "@last_layer_is_global": true, "@window_spans_both_sides": true},
    "gemma4_unified_text": {"num_key_value_heads": 4, "head_dim": 256, "sliding_window": 1024,
      "sliding_window_pattern": 6, "global_head_dim": 512, "@scale": 1,
      "@last_layer_is_global": true, "@window_spans_both_sides": true},
    "glm": {"num_key_value_heads": 2, "head_dim": 128},
    "glm4": {"num_key_value_heads": 2, "head_dim": 128},
    "glm4_moe": {"num_key_value_heads": 8},
    "glm4_moe_lite": {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "v_head_dim": 256,
      "qk_nope_head_dim": 192},
    "glm_moe_dsa": {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "v_head_dim": 256,
      "qk_nope_head_dim": 192, "index_topk": 2048, "index_head_dim": 128},
    "gpt_bigcode": {"multi_query": true},
    "gpt_neo": {"window_size": 256, "@scale": 1, "@layers": "listed"},
    "gpt_oss": {"head_dim": 64, "num_key_value_heads": 8, "sliding_window": 128,
      "sliding_window_pattern": 2, "has_sinks": true},
    "granite": {"attention_multiplier": 1},
    "granite_swa": {"num_key_value_heads": 4, "attention_multiplier": 1, "sliding_window": 128,
      "sliding_window_pattern": "GLLL", "has_sinks": true},
    "granitemoe": {"attention_multiplier": 1},
    "granitemoe_swa": {"attention_multiplier": 1, "sliding_window": 128,
      "sliding_window_pattern": "GLLL", "has_sinks": true},
    "granitemoehybrid": {"attention_multiplier": 1, "mamba_n_heads": 128, "mamba_n_groups": 1,
      "mamba_d_state": 256, "mamba_d_conv": 4, "mamba_expand": 2, "@layers": "listed"},
    "granitemoeshared": {"attention_multiplier": 1},
    "helium": {"num_key_value_heads": 20, "head_dim": 128},
    "hunyuan_v1_moe": {"n_shared_experts": 1},
    "hy_v3": {"num_key_value_heads": 8, "head_dim": 128},
    "internlm3": {"num_key_value_heads": 2, "head_dim": 128},
    "iquestcoder": {"num_key_value_heads": 8, "head_dim": 128},
    "jamba": {"num_key_value_heads": 8, "attn_layer_period": 8, "attn_layer_offset": 4,
      "mamba_d_state": 16, "mamba_d_conv": 4, "mamba_expand": 2},
    "kimi_linear": {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "v_head_dim": 128,
      "qk_nope_head_dim": 128, "linear_head_dim": 128, "linear_num_heads": 32,
      "linear_conv_kernel_dim": 4, "@layers": "listed"},
    "laguna": {"num_key_value_heads": 8, "sliding_window": 512, "head_dim": 128,
      "@layers": "listed"},
    "lfm2": {"num_key_value_heads": 8, "conv_L_cache": 3},
    "lfm2_moe": {"num_key_value_heads": 8, "conv_L_cache": 3, "@layers": "listed"},
    "llama": {"hidden_size": 4096, "num_attention_heads": 32, "num_hidden_layers": 32,
      "intermediate_size": 11008, "vocab_size": 32000, "tie_word_embeddings": false},
    "llama4_text": {"num_key_value_heads": 8, "head_dim": 128, "no_rope_layer_interval": 4,
      "attention_chunk_size": 8192, "floor_scale": 8192,
      "num_attention_heads": 40, "n_shared_experts": 1,
      "tie_word_embeddings": false},
    "mellum": {"num_key_value_heads": 4, "sliding_window": 1024, "head_dim": 128,
      "@layers": "listed"},
    "mimo_v2_flash": {"num_key_value_heads": 4, "head_dim": 192, "v_head_dim": 128,
      "sliding_window": 129, "add_swa_attention_sink_bias": true, "@local_kv_heads_factor": 2,
      "@ignores_chunk_size": true, "@layers": "listed"},
    "minicpm3": {"kv_lora_rank": 256, "qk_nope_head_dim": 64, "qk_rope_head_dim": 32},
    "minimax_m2": {"num_key_value_heads": 8, "head_dim": 128},
    "minimax_m3_vl_text": {"num_key_value_heads": 4, "head_dim": 128, "index_head_dim": 128,
      "index_block_size": 128, "index_topk_blocks": 16},
    "ministral": {"num_key_value_heads": 8, "sliding_window": 4096},
    "ministral3": {"num_key_value_heads": 8, "head_dim": 128},
    "mistral": {"num_key_value_heads": 8, "sliding_window": 4096, "hidden_size": 4096,
      "num_attention_heads": 32, "num_hidden_layers": 32, "intermediate_size": 14336,
      "vocab_size": 32000, "tie_word_embeddings": false},
    "mixtral": {"num_key_value_heads": 8},
    "mpt": {"alibi": true},
    "nemotron_h": {"num_key_value_heads": 8, "head_dim": 128, "ssm_state_size": 128,
      "mamba_num_heads": 128, "mamba_head_dim": 64, "n_groups": 8, "conv_kernel": 4,
      "@layers": "listed"},
    "olmo3": {"sliding_window": 4096, "sliding_window_pattern": 4},
    "olmo_hybrid": {"linear_conv_kernel_dim": 4, "@layers": "listed"},
    "phimoe": {"num_key_value_heads": 8},
    "qwen2": {"num_key_value_heads": 32, "use_sliding_window": false, "sliding_window": 4096,
      "max_window_layers": 28, "hidden_size": 4096, "num_attention_heads": 32},
    "qwen2_5_vl_text": {"num_key_value_heads": 8, "use_sliding_window": false,
      "sliding_window": 4096, "max_window_layers": 80},
    "qwen2_moe": {"num_key_value_heads": 16, "use_sliding_window": false, "sliding_window": 4096,
      "max_window_layers": 28, "@windows": "even_before_edge"},
    "qwen2_vl_text": {"num_key_value_heads": 8, "use_sliding_window": false, "sliding_window": 4096,
      "max_window_layers": 80},
    "qwen3": {"num_key_value_heads": 32, "head_dim": 128, "use_sliding_window": false,
      "sliding_window": 4096, "max_window_layers": 28},
    "qwen3_5_moe_text": {"num_key_value_heads": 2, "head_dim": 256, "linear_conv_kernel_dim": 4,
      "linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_num_key_heads": 16,
      "linear_num_value_heads": 32, "full_attention_interval": 4, "attn_output_gate": true},
    "qwen3_5_text": {"num_key_value_heads": 4, "head_dim": 256, "linear_conv_kernel_dim": 4,
      "linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_num_key_heads": 16,
      "linear_num_value_heads": 32, "full_attention_interval": 4, "attn_output_gate": true},
    "qwen3_moe": {"num_key_value_heads": 4, "use_sliding_window": false, "sliding_window": 4096,
      "@windows": "all"},
    "qwen3_next": {"num_key_value_heads": 2, "head_dim": 256, "linear_conv_kernel_dim": 4,
      "linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_num_key_heads": 16,
      "linear_num_value_heads": 32, "full_attention_interval": 4, "attn_output_gate": true},
    "qwen3_vl_moe_text": {"num_key_value_heads": 16},
    "qwen3_vl_text": {"num_key_value_heads": 32, "head_dim": 128},
    "sarvam_mla": {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "v_head_dim": 128,
      "qk_nope_head_dim": 128},
    "sarvam_moe": {"num_key_value_heads": 4, "head_dim": 64},
    "seed_oss": {"num_key_value_heads": 8, "head_dim": 128},
    "smollm3": {"num_key_value_heads": 4, "use_sliding_window": false, "no_rope_layer_interval": 4,
      "@windows": "without_rope"},
    "solar_open": {"num_key_value_heads": 8, "head_dim": 128},
    "stablelm": {"num_key_value_heads": 32},
    "starcoder2": {"num_key_value_heads": 2},
    "step3p5": {"num_key_value_heads": 8, "head_dim": 128, "query_pre_attn_scalar": null,
      "@layers": "listed"},
    "vaultgemma": {"num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
      "sliding_window": 4096, "attn_logit_softcapping": 50, "sliding_window_pattern": 2},
    "youtu": {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "v_head_dim": 128,
      "qk_nope_head_dim": 128},
    "apertus": {}, "arcee": {}, "aria_text": {}, "codegen": {}, "cohere": {}, "flex_olmo": {},
    "gpt2": {}, "gpt_neox": {}, "gptj": {}, "hunyuan_v1_dense": {}, "jais2": {}, "nanochat": {},
    "nemotron": {}, "olmo": {}, "olmo2": {}, "olmoe": {}, "opt": {}, "persimmon": {}, "phi": {},
    "phi3": {}
  })";

/// Other names of those families, in their classes or in their makers' own configs.
constexpr std::array<std::pair<const char*, const char*>, 7> family_aliases{
    {{"hunyuan_dense_v1", "hunyuan_v1_dense"},
     {"hunyuan_moe_v1", "hunyuan_v1_moe"},
     {"minimax_m3", "minimax_m3_vl_text"},
     {"minimax_m3_sparse", "minimax_m3_vl_text"},
     {"step3p7", "step3p5"},
     {"step3p7_flash", "step3p5"},
     {"gpt-sw3", "gpt2"}}};

/// What gemma3_text, gemma3, Gemma3ForCausalLM and Gemma3TextModel have in common.
std::string family_stem(std::string_view name) {
  std::string stem = lower_case(name.substr(0, name.find("For")));
  std::erase_if(stem, [](char letter) { return letter == '_' || letter == '-'; });
  for (const std::string_view ending : {"model", "lmhead", "text"}) {
    if (stem.ends_with(ending)) stem.resize(stem.size() - ending.size());
  }
  return stem;
}

}  // namespace

const Json* family_defaults(std::string_view name) {
  static const Json table = parse_json(family_table);
  static const auto by_stem = [] {
    std::map<std::string, const Json*> all;
    for (const auto& [type, defaults] : table.items()) all[family_stem(type)] = &defaults;
    for (const auto& [alias, type] : family_aliases) all[family_stem(alias)] = &table.at(type);
    return all;
  }();
  const auto found = by_stem.find(family_stem(name));
  return found == by_stem.end() ? nullptr : found->second;
}

bool is_known_wrapper(std::string_view type) {
  // They put other media into the sequence as tokens.
  static const std::set<std::string_view> plain{
      "aria",    "aya_vision", "fuyu",  "got_ocr2",   "idefics3",        "internvl", "kimi_k25",
      "kimi_k3", "kimi_vl",    "llava", "llava_next", "llava_onevision", "mistral3", "smolvlm"};
  return plain.contains(type) || family_defaults(type) != nullptr;
}

}  // namespace attnlab
