// The presets are short configs, so that one reader serves them and users' files alike.
#include "scenarios/models.h"

namespace attnlab {

const std::vector<Preset>& presets() {
  static const std::vector<Preset> table{
      {"mistral-7b", R"({"model_type": "mistral"})"},
      {"llama-3-8b", R"({"model_type": "llama", "num_key_value_heads": 8,
        "intermediate_size": 14336, "vocab_size": 128256})"},
      {"qwen2.5-7b", R"({"model_type": "qwen2", "num_hidden_layers": 28, "hidden_size": 3584,
        "num_attention_heads": 28, "num_key_value_heads": 4, "intermediate_size": 18944,
        "vocab_size": 152064, "tie_word_embeddings": false})"},
      {"phi-3-mini", R"({"model_type": "phi3", "num_hidden_layers": 32, "hidden_size": 3072,
        "num_attention_heads": 32, "sliding_window": 2047, "intermediate_size": 8192,
        "vocab_size": 32064, "tie_word_embeddings": false})"},
      {"gemma-2-9b", R"({"model_type": "gemma2", "num_hidden_layers": 42, "hidden_size": 3584,
        "num_attention_heads": 16, "num_key_value_heads": 8, "query_pre_attn_scalar": null,
        "intermediate_size": 14336})"},
      {"gemma-3-27b", R"({"model_type": "gemma3_text", "num_hidden_layers": 62, "hidden_size": 5376,
        "num_attention_heads": 32, "num_key_value_heads": 16, "head_dim": 128,
        "sliding_window": 1024, "query_pre_attn_scalar": 168, "intermediate_size": 21504})"},
      // The 20B model.
      {"gpt-oss", R"({"model_type": "gpt_oss", "num_hidden_layers": 24, "hidden_size": 2880,
        "num_attention_heads": 64, "intermediate_size": 2880, "num_local_experts": 32,
        "num_experts_per_tok": 4, "vocab_size": 201088, "tie_word_embeddings": false})"},
      {"llama-4-scout", R"({"model_type": "llama4_text", "num_hidden_layers": 48,
        "hidden_size": 5120, "intermediate_size": 8192, "num_local_experts": 16,
        "vocab_size": 202048})"},
      {"deepseek-v3.2", R"({"model_type": "deepseek_v32", "num_hidden_layers": 61,
        "hidden_size": 7168, "num_attention_heads": 128, "q_lora_rank": 1536,
        "rope_scaling": {"type": "yarn", "factor": 40, "mscale_all_dim": 1},
        "intermediate_size": 18432, "first_k_dense_replace": 3, "moe_intermediate_size": 2048,
        "n_routed_experts": 256, "n_shared_experts": 1, "num_experts_per_tok": 8,
        "vocab_size": 129280, "tie_word_embeddings": false})"},
      // Flash.
      {"deepseek-v4", R"({"model_type": "deepseek_v4", "num_hidden_layers": 43, "hidden_size": 4096,
        "num_attention_heads": 64, "q_lora_rank": 1024, "o_lora_rank": 1024, "o_groups": 8,
        "compress_ratios": [0, 0, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4,
          128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4,
          128, 4],
        "hidden_act": "silu", "moe_intermediate_size": 2048, "n_routed_experts": 256,
        "n_shared_experts": 1, "num_experts_per_tok": 6, "vocab_size": 129280,
        "tie_word_embeddings": false})"},
      // 26B-A4B.
      {"gemma-4", R"({"model_type": "gemma4_text", "num_hidden_layers": 30, "hidden_size": 2816,
        "num_attention_heads": 16, "num_key_value_heads": 8, "num_global_key_value_heads": 2,
        "attention_k_eq_v": true, "sliding_window": 1024, "intermediate_size": 2112,
        "enable_moe_block": true, "moe_intermediate_size": 704, "num_experts": 128,
        "top_k_experts": 8, "vocab_size": 262144})"},
      // 27B.
      {"qwen3.5", R"({"model_type": "qwen3_5_text", "num_hidden_layers": 64, "hidden_size": 5120,
        "num_attention_heads": 24, "linear_num_value_heads": 48, "intermediate_size": 17408,
        "vocab_size": 248320, "tie_word_embeddings": false})"},
  };
  return table;
}

}  // namespace attnlab
