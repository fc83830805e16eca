#include "scenarios/models.h"

#include "tests/support/assertions.h"

namespace attnlab {
namespace {

void expect_preset(const std::string& name, const std::string& config) {
  EXPECT_EQ(to_settings(to_point(parse_model_config(config))),
            to_settings(to_point(model_settings(name))))
      << name;
}

Settings shape(int64_t q_heads, int64_t kv_heads, int64_t dim, Settings extras = {}) {
  extras.insert(
      {{"q_heads", to_text(q_heads)}, {"kv_heads", to_text(kv_heads)}, {"head_dim", to_text(dim)}});
  return extras;
}

TEST(ModelConfig, GivesThePresets) {
  expect_preset("mistral-7b",
                R"({"model_type": "mistral", "hidden_size": 4096, "num_attention_heads": 32,
      "num_key_value_heads": 8, "sliding_window": 4096})");
  expect_preset("qwen2.5-7b",
                R"({"model_type": "qwen2", "hidden_size": 3584, "num_attention_heads": 28,
      "num_key_value_heads": 4, "sliding_window": 131072, "use_sliding_window": false})");
  expect_preset("phi-3-mini",
                R"({"hidden_size": 3072, "num_attention_heads": 32, "sliding_window": 2047})");
  expect_preset("gemma-2-9b", R"({"model_type": "gemma2", "hidden_size": 3584, "head_dim": 256,
      "num_attention_heads": 16, "num_key_value_heads": 8, "query_pre_attn_scalar": 256,
      "attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0, "sliding_window": 4096})");
  expect_preset("gemma-3-27b",
                R"({"model_type": "gemma3", "vision_config": {"num_attention_heads": 16},
      "text_config": {"model_type": "gemma3_text", "head_dim": 128, "num_attention_heads": 32,
      "num_key_value_heads": 16, "query_pre_attn_scalar": 168, "sliding_window": 1024}})");
  expect_preset("gpt-oss", R"({"model_type": "gpt_oss", "head_dim": 64, "num_attention_heads": 64,
      "num_key_value_heads": 8, "sliding_window": 128, "layer_types": ["sliding_attention", "full_attention"]})");
  expect_preset("llama-4-scout",
                R"({"text_config": {"model_type": "llama4_text", "attention_chunk_size": 8192,
      "head_dim": 128, "num_attention_heads": 40, "num_key_value_heads": 8}})");
}

TEST(ModelConfig, AbsentKeyTakesTheClassDefaultAndNullIsOff) {
  EXPECT_EQ(
      parse_model_config(
          R"({"text_config": {"model_type": "gemma3_text", "hidden_size": 2560, "sliding_window": 1024}})"),
      shape(8, 4, 256, {{"window", "1024"}, {"scale", "0.0625"}}));
  EXPECT_EQ(
      parse_model_config(R"({"model_type": "mistral", "sliding_window": null, "head_dim": null})"),
      shape(32, 8, 128));
}

TEST(ModelConfig, GivesThePresetsArchitectures) {
  const std::map<std::string, std::string> configs{
      {"mistral-7b", R"({"model_type": "mistral", "hidden_act": "silu"})"},
      {"gemma-3-27b", R"({"text_config": {"model_type": "gemma3_text", "hidden_size": 5376,
          "intermediate_size": 21504, "num_hidden_layers": 62}})"},
      {"llama-4-scout", R"({"text_config": {"model_type": "llama4_text", "hidden_size": 5120,
          "intermediate_size": 8192, "num_hidden_layers": 48, "vocab_size": 202048,
          "num_local_experts": 16, "num_experts_per_tok": 1}})"}};
  for (const auto& [name, config] : configs) {
    EXPECT_TRUE(parse_architecture(config) == model_architecture(name)) << name;
  }
}

TEST(ModelConfig, LayerTypesTellTheLocalLayers) {
  const Architecture model = parse_architecture(R"({"n_embd": 8, "n_layer": 2, "vocab_size": 9,
      "layer_types": ["full_attention", "sliding_attention"], "activation_function": "gelu_new"})");
  EXPECT_TRUE((model == Architecture{{false, true}, 8, 32, 9, true, false}));
  EXPECT_THROWS(BadInput, parse_architecture(R"({"n_embd": 8})"), "no num_hidden_layers");
}

TEST(ModelConfig, WindowNeedsALayerThatUsesIt) {
  EXPECT_EQ(
      parse_model_config(
          R"({"n_head": 2, "n_embd": 8, "sliding_window": 4, "layer_types": ["full_attention"]})"),
      shape(2, 2, 4));
}

TEST(ModelConfig, ReadsTheInfinitiesThatPythonWrites) {
  EXPECT_EQ(
      parse_model_config(R"({"n_head": 2, "n_embd": 8, "limit": [-Infinity, Infinity, NaN]})"),
      shape(2, 2, 4));
}

TEST(ModelConfig, OtherFamilies) {
  EXPECT_EQ(parse_model_config(
                R"({"model_type": "falcon", "hidden_size": 4544, "num_attention_heads": 71})"),
            shape(71, 1, 64));
  EXPECT_EQ(parse_model_config(R"({"model_type": "bloom", "n_embed": 1024, "n_head": 16})"),
            shape(16, 16, 64, {{"alibi", "true"}}));
  EXPECT_EQ(
      parse_model_config(R"({"d_model": 6144, "n_heads": 48, "attn_config": {"kv_n_heads": 8}})"),
      shape(48, 8, 128));
  EXPECT_EQ(
      parse_model_config(
          R"({"num_attention_heads": 128, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128})"),
      shape(128, 128, 192, {{"v_dim", "128"}}));
}

TEST(ModelConfig, NamesWhatIsWrong) {
  EXPECT_THROWS(BadInput, parse_model_config("[1]"), "expected a JSON object");
  EXPECT_THROWS(BadInput, parse_model_config("{\"n_head\": 2,"), "not a valid config");
  EXPECT_THROWS(BadInput, parse_model_config(R"({"n_head": "two"})"), "n_head must be a number");
  EXPECT_THROWS(BadInput, parse_model_config(R"({"n_head": 2})"),
                "neither head_dim nor hidden_size");
  const auto with = [](const std::string& pair) {
    return parse_model_config(R"({"n_head": 2, "head_dim": 8, )" + pair + "}");
  };
  EXPECT_EQ(with(R"("model_type": null)"), shape(2, 2, 8));
  EXPECT_EQ(with(R"("alibi": 1)"), shape(2, 2, 8, {{"alibi", "true"}}));
  EXPECT_EQ(with(R"("sliding_window": 4, "use_sliding_window": 0)"), shape(2, 2, 8));
  EXPECT_EQ(with(R"("sliding_window": 4, "num_hidden_layers": 3, "max_window_layers": 3)"),
            shape(2, 2, 8));
  EXPECT_EQ(with(R"("model_type": "qwen3_moe", "use_sliding_window": true,
                    "num_hidden_layers": 3, "max_window_layers": 3)"),
            shape(2, 4, 8, {{"window", "4096"}}));
  EXPECT_THROWS(BadInput, with(R"("alibi": "true")"), "alibi must be true or false");
  EXPECT_THROWS(BadInput, with(R"("text_config": [])"), "text_config must be an object");
  EXPECT_THROWS(BadInput, with(R"("use_bidirectional_attention": true)"), "is not understood");
  EXPECT_THROWS(BadInput, with(R"("model_type": 3)"), "model_type must be text, not number");
  EXPECT_THROWS(BadInput, with(R"("layer_types": "full")"), "layer_types must be a list");
  EXPECT_THROWS(BadInput, with(R"("layer_types": ["full", null])"), "layer_types[1] must be text");
}

}  // namespace
}  // namespace attnlab
