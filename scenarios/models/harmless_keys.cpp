// The keys that may go unread. They leave alone what an attention kernel is asked and what is
// cached: norms, rotary embeddings and gates change q, k, v and out only on their way in and out.
#include <algorithm>

#include "scenarios/models/config.h"

namespace attnlab {
namespace {

using WordSet = std::set<std::string, std::less<>>;

WordSet word_set(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  const std::vector<std::string> words = split(text, ' ');
  WordSet set(words.begin(), words.end());
  set.erase("");
  return set;
}

const WordSet& harmless_names() {
  static const WordSet names = word_set(
      // Files, training and running.
      R"(_name_or_path _attn_implementation _attn_implementation_autoset _from_model_config
      _commit_hash architectures attn_impl attn_implementation auto_map chunk_size_feed_forward
      dtype ep_size finetuning_task gradient_checkpointing id2label ignore_index is_decoder
      is_llama_config label2id model_name model_type output_attentions output_hidden_states
      output_past output_scores pretraining_tp problem_type return_dict slow_but_exact
      task_specific_params tf_legacy_loss tie_encoder_decoder tokenizer_class torch_dtype
      torchscript transformers.js_config transformers_version unsloth_fixed unsloth_version
      use_bfloat16 use_cache use_flash_attn use_flash_attention layerdrop
      verbose for_llm_compressor num_channels attention_softmax_in_fp32
      scale_attention_softmax_in_fp32 masked_softmax_fusion reorder_and_upcast_attn
      attn_uses_sequence_id )"
      // Generation.
      R"(bad_words_ids begin_suppress_tokens diversity_penalty do_sample early_stopping
      encoder_no_repeat_ngram_size exponential_decay_length_penalty length_penalty max_length
      min_length no_repeat_ngram_size num_beam_groups num_beams num_return_sequences
      remove_invalid_values repetition_penalty return_dict_in_generate suppress_tokens temperature
      top_k top_p typical_p num_logits_to_keep )"
      // Sizes outside attention, and the longest context.
      R"(hidden_size d_model n_embd n_inner hidden_size_per_layer_input expansion_ratio
      max_position_embeddings original_max_position_embeddings initial_context_length
      max_seq_len max_sequence_length model_max_length n_ctx n_positions seq_length learned_pos_emb
      block_dim block_ff_dim block_multiple_of block_auto_adjust_ff_dim block_ffn_dim_multiplier
      block_use_swiglu block_use_xavier_init block_mlp_init_scale block_out_init_scale )"
      // Experts.
      R"(decoder_sparse_step first_k_dense_replace n_group topk_group topk_method use_grouped_topk
      scoring_func score_function score_func route_scale num_hash_layers num_dense_layers seq_aux
      input_jitter_noise enable_moe_block latent_moe_use_norm moe_latent_size zero_expert_num
      moe_router_logit_softcapping
      num_local_experts moe_layer_start_index moe_layer_end_index activation_situ_linear_beta )"
      // The residual stream and the logits.
      R"(final_logit_softcapping logit_scale logits_scaling lm_head_bias lm_head_multiplier
      enable_lm_head_fp32 mup_enabled scale_depth dim_model_base parallel_attn
      num_ln_in_parallel_attn attn_res_block_size )"
      // Around the kernel.
      R"(attention_bias attention_out_bias attention_in_multiplier attention_out_multiplier
      key_multiplier attention_value_scale clip_qkv attn_output_gate attention_output_gate gating
      mla_use_output_gate mla_use_nope use_head_wise_attn_gate q_lora_rank o_lora_rank o_groups
      attn_temperature_tuning floor_scale no_rope_layers no_rope_layer_interval
      rope_local_base_freq indexer_rope_interleave index_n_heads index_local_blocks use_pos_enc
      sparse_attention_config.sparse_num_index_heads sparse_attention_config.sparse_score_type
      sparse_attention_config.sparse_local_block )"
      // Recurrent layers, apart from the size of their state.
      R"(chunk_size conv_bias use_conv_bias mamba_chunk_size mamba_conv_bias mamba_proj_bias
      mamba_dt_rank mamba_hidden_act mamba_rms_norm mamba_norm_before_gate mamba_use_mlp
      use_mamba_kernels use_mambapy use_associative_scan time_step_floor time_step_limit
      time_step_max time_step_min time_step_rank mamba_dt_min mamba_dt_max mamba_dt_limit
      mamba_dt_init_floor ssm_in_multiplier ssm_out_multiplier ssm_multipliers
      projectors_bias conv_use_xavier_init kda_lower_bound kda_safe_gate linear_a_log_max
      linear_a_log_min linear_allow_neg_eigval linear_dt_init_floor linear_dt_max linear_dt_min
      linear_attn_config.gate_lower_bound linear_attn_config.use_full_rank_gate)");
  return names;
}

/// Keys that are harmless only with these values, which say that attention is the usual one.
const Json& usual_values() {
  static const Json values = parse_json(R"({
    "add_cross_attention": [false], "is_encoder_decoder": [false], "prefix_lm": [false],
    "scale_attn_by_inverse_layer_idx": [false], "use_cla": [false], "use_mla": [false],
    "alibi_bias_max": [8], "attn_type": ["multihead_attention", "grouped_query_attention"],
    "position_embedding_type": ["rope", "nope", "absolute"],
    "cache_implementation": ["dynamic", "static", "hybrid", "hybrid_chunked", "sliding_window"],
    "mamba_ssm_dtype": ["float32"], "mamba_ssm_cache_dtype": ["float32"],
    "attention_other_setting.attention_type": ["sliding_attention"],
    "sparse_attention_config.sparse_init_block": [0]
  })");
  return values;
}

bool has_word(std::string_view key, const WordSet& words) {
  std::string spelled = lower_case(key);
  std::ranges::replace(spelled, '.', '_');
  return std::ranges::any_of(split(spelled, '_'),
                             [&](const std::string& word) { return words.contains(word); });
}

/// By a word of its name, as in moe_layer_freq, unless another word speaks of attention.
bool has_harmless_topic(std::string_view key) {
  static const WordSet certain = word_set("dropout pdrop eps epsilon theta mtp nextn");
  static const WordSet topics = word_set(
      R"(moe expert experts router routed routing mlp ffn intermediate swiglu act activation norm
      layernorm ln residual hc altup laurel rope rotary mrope bias vocab embedding embeddings embed
      emb init initializer loss summary classifier vision visual image video audio media mm
      multimodal projector patch spatial)");
  static const WordSet attention = word_set(
      R"(attn attention kv key keys value values head heads softmax score scores window sliding swa
      local global chunk block sparse index indexer latent compress cache sink sinks causal
      bidirectional mask prefix cross alibi relative position state conv mamba ssm linear recurrent
      loop)");
  static const WordSet decisive = word_set("window cache softcap logit t5 buckets attend");
  if (has_word(key, decisive)) return false;
  return has_word(key, certain) || (has_word(key, topics) && !has_word(key, attention));
}

bool names_a_token(std::string_view key, const Json& value) {
  static const WordSet counting = word_set("per num attend sink");
  if (value.is_boolean() || has_word(key, counting)) return false;
  return std::ranges::any_of(Keys{"_token", "_token_id", "_token_ids", "_token_index"},
                             [&](std::string_view end) { return key.ends_with(end); });
}

/// At any depth. The weights of kv_b_proj are no cache.
bool speaks_of_the_cache(std::string_view key, const Json& value) {
  std::vector<std::pair<std::string_view, const Json*>> open{{key, &value}};
  while (!open.empty()) {
    const auto [name, each] = open.back();
    open.pop_back();
    if (each->empty()) continue;
    const auto has = [&name = name](const char* part) {
      return name.find(part) != std::string_view::npos;
    };
    if (has("cache") || (has("kv_") && !has("proj"))) return true;
    if (!each->is_object()) continue;
    for (const auto& [inner, member] : each->get_ref<const Json::object_t&>())
      open.emplace_back(inner, &member);
  }
  return false;
}

}  // namespace

bool is_harmless(std::string_view key, const Json& value) {
  if (value.empty()) return true;  // null, [] or {}
  if (const auto usual = usual_values().find(key); usual != usual_values().end())
    return std::find(usual->begin(), usual->end(), value) != usual->end();
  // Weights may be quantised in any way, but a scheme for the cache changes its size.
  if (key.starts_with("quantization")) return !speaks_of_the_cache(key, value);
  return harmless_names().contains(key) || key.starts_with("ffn_config.") ||
         names_a_token(key, value) || has_harmless_topic(key);
}

}  // namespace attnlab
