#include "scenarios/models.h"

#include "scenarios/grid.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

/// Those of one kind of layer alone.
Settings model_settings(const std::string& model, const std::string& layer, Features declared,
                        Notes& notes) {
  Settings settings = with_model({{"model", model}, {"layer", layer}}, declared, notes);
  settings.erase("model");
  settings.erase("layer");
  return settings;
}

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Settings default_layer(const std::string& config) {
  return parse_model_config(config).kinds.at(0).attention;
}

/// With two heads of dim 8.
Model small_model(const std::string& pairs) {
  return parse_model_config(R"({"n_head": 2, "head_dim": 8, )" + pairs + "}");
}

/// The name of each layer's kind.
std::string layer_names(const Model& model) {
  std::vector<std::string> names;
  for (const ModelLayer& layer : model.layers) names.push_back(model.kinds[layer.kind].name);
  return join(names, " ");
}

void expect_preset(const std::string& name, const std::string& config) {
  Notes notes;
  EXPECT_EQ(to_settings(to_point(default_layer(config))),
            to_settings(to_point(model_settings(name, "none", 0, notes))))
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
      default_layer(
          R"({"text_config": {"model_type": "gemma3_text", "hidden_size": 2560, "sliding_window": 1024}})"),
      shape(8, 4, 256, {{"window", "1024"}, {"scale", "0.0625"}}));
  EXPECT_EQ(default_layer(R"({"model_type": "mistral", "sliding_window": null, "head_dim": null})"),
            shape(32, 8, 128));
}

TEST(ModelConfig, LayerTypesTellTheLocalLayers) {
  const Model model = small_model(R"("n_layer": 2, "sliding_window": 4, "n_embd": 8,
      "vocab_size": 9, "layer_types": ["full_attention", "sliding_attention"])");
  EXPECT_EQ(layer_names(model), "global local");
  EXPECT_THAT(names_of(model.kinds), ElementsAre("local", "global"));
  model.require_whole();
}

TEST(ModelConfig, ALayerIsReadWithoutTheRestOfTheModel) {
  EXPECT_THROWS(BadInput, small_model(R"("n_embd": 8)").require_whole(), "no num_hidden_layers");
  EXPECT_THROWS(BadInput, small_model(R"("n_embd": 8, "n_layer": 2)").require_whole(),
                "no vocab_size");
  EXPECT_THROWS(BadInput, small_model(R"("n_layer": 2, "layer_types": ["global"])").require_whole(),
                "1 layer types are listed for 2 layers");
}

TEST(ModelConfig, MaxWindowLayersMeansWhatEachFamilyTakesItFor) {
  const auto names = [](const std::string& family) {
    return layer_names(small_model(R"("use_sliding_window": true, "num_hidden_layers": 4,
        "max_window_layers": 3, "model_type": ")" +
                                   family + '"'));
  };
  EXPECT_EQ(names("qwen2"), "global global global local");
  EXPECT_EQ(names("qwen2_moe"), "local global local global");
  EXPECT_EQ(names("qwen3_moe"), "local local local local");
}

TEST(ModelConfig, LocalLayersMayHaveTheirOwnHeadsAndSinks) {
  const Model model = small_model(R"("model_type": "mimo_v2_flash", "num_hidden_layers": 3,
      "hybrid_layer_pattern": [0, 1, 1], "sliding_window": 128, "sliding_window_size": 128,
      "attention_chunk_size": 128, "num_key_value_heads": 1, "swa_num_key_value_heads": 2, "v_head_dim": 4)");
  EXPECT_EQ(layer_names(model), "global local local");
  EXPECT_EQ(model.kinds[0].attention,
            shape(2, 2, 8, {{"v_dim", "4"}, {"window", "128"}, {"sink_logits", "true"}}));
  EXPECT_EQ(model.kinds[1].attention, shape(2, 1, 8, {{"v_dim", "4"}}));
  EXPECT_THAT(model.doubts, IsEmpty());
}

TEST(ModelConfig, BidirectionalAttentionIsNotCausalUnlessItIsOnlyForImages) {
  const std::string gemma = R"("model_type": "gemma3_text", "num_key_value_heads": 2,
      "query_pre_attn_scalar": null, "sliding_window": 512, "use_bidirectional_attention": )";
  const Model model = small_model(gemma + "true");
  EXPECT_EQ(model.kinds[0].attention,
            shape(2, 2, 8, {{"causal", "false"}, {"window", "257"}, {"lookahead", "256"}}));
  EXPECT_EQ(model.kinds[1].attention, shape(2, 2, 8, {{"causal", "false"}}));
  EXPECT_THAT(model.doubts, IsEmpty());
  EXPECT_EQ(small_model(gemma + R"("vision")").kinds[1].attention, shape(2, 2, 8));
}

TEST(ModelConfig, WhateverIsNotKnownToBeHarmlessIsNamed) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"("kv_reuse_factor": 2)", "kv_reuse_factor"},
      {R"("zorp": false)", "zorp"},
      {R"("num_memory_tokens": 128)", "num_memory_tokens"},
      {R"("moe_attention_heads": 4)", "moe_attention_heads"},
      {R"("kv_lora_rank": 64)", "kv_lora_rank"},
      {R"("sliding_window": 4, "attention_chunk_size": 4)", "attention_chunk_size"},
      {R"("sliding_window": 4, "sliding_window_size": 8)", "sliding_window_size"},
      {R"("sliding_window": [4, null])", "sliding_window"},
      {R"("layer_types": ["full_attention", "ring_attention"])", "layer_types 'ring_attention'"},
      {R"("layer_types": ["full_attention", "linear_attention"])", "linear_attention"},
      {R"("layer_types": ["sliding_attention"])", "sliding_window"},
      {R"("layer_types": ["chunked_attention"])", "attention_chunk_size"},
      {R"("hybrid_override_pattern": "*X")", "hybrid_override_pattern 'X'"},
      {R"("use_bidirectional_attention": "audio")", "use_bidirectional_attention 'audio'"},
      {R"("scale_attn_by_inverse_layer_idx": true)", "scale_attn_by_inverse_layer_idx"},
      {R"("rope_scaling": {"type": "spiral"})", "rope_scaling.type 'spiral'"},
      {R"("rope_scaling": {"type": "yarn", "softmax_gain": 2})", "rope_scaling.softmax_gain"},
      {R"("attn_config": {"dilation": 2})", "dilation"},
      {R"("per_layer_config": {"1": {"dilation": 2}})", "per_layer_config.dilation"},
      {R"("quantization_config": {"kv_cache_scheme": {"num_bits": 8}})",
       "quantization_config.kv_cache_scheme"},
      {R"("text_config": {"n_head": 2, "head_dim": 8}, "n_head": 2, "cross_every": 4)",
       "cross_every"},
      {R"("quantization_config": {"quantization": {"kv_cache_quant_algo": "FP8"}})",
       "quantization_config.quantization"},
      {R"("quantization_config": {"cache_bits": 4})", "cache_bits"},
      {R"("cache_implementation": "quantized")", "cache_implementation"},
      {R"("qk_norm_softcap": 30)", "qk_norm_softcap"},
      {R"("attend_to_first_token": true)", "attend_to_first_token"},
      {R"("attn_scale": 0.5)", "attn_scale"},
      {R"("n_layer": 8, "num_kv_shared_layers": 20)", "leaves no cache"},
      {R"("model_type": "phi", "query_pre_attn_scalar": 64)", "may ignore"},
      {R"("model_type": "odd_vl", "text_config": {"model_type": "phi", "n_head": 2, "head_dim": 8})",
       "model_type 'odd_vl'"},
      {R"("model_type": "unheard_of")", "model_type 'unheard_of'"},
      {R"("model_type": "llama", "architectures": ["OddForCausalLM"])", "OddForCausalLM"},
      {R"("model_type": "kimi_linear")", "layer_types"}};
  for (const auto& [pairs, named] : cases)
    EXPECT_THAT(small_model(pairs).doubts, ElementsAre(HasSubstr(named))) << pairs;
}

TEST(ModelConfig, HarmlessKeysPassSilently) {
  EXPECT_THAT(
      small_model(R"("temperature": 0.6, "moe_anything": 3, "rms_norm_eps": 1e-6, "zorp": null,
      "image_token_id": 7, "attention_dropout": 0.1, "is_encoder_decoder": false,
      "rope_scaling": {"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 8192},
      "quantization_config": {"bits": 4, "kv_cache_scheme": null})")
          .doubts,
      IsEmpty());
}

TEST(ModelConfig, AKnownClassIsReadWhateverItsModelType) {
  const Model model =
      small_model(R"("model_type": "mine", "architectures": ["Gemma4ForCausalLM"])");
  EXPECT_EQ(model.kinds[0].attention.at("scale"), "1");
  EXPECT_THAT(model.doubts, IsEmpty());
}

TEST(Models, PresetsAreWholeAndUnderstood) {
  for (const Preset& preset : presets()) {
    const Model model = load_model(preset.name);
    EXPECT_THAT(model.doubts, IsEmpty()) << preset.name;
    EXPECT_EQ(model.obstacle, "") << preset.name;
  }
}

TEST(Models, LayerPicksAKindByName) {
  Notes notes;
  EXPECT_EQ(model_settings("gemma-4", "none", 0, notes),
            shape(16, 8, 256, {{"window", "1024"}, {"scale", "1"}}));
  EXPECT_EQ(model_settings("gemma-4", "global", 0, notes), shape(16, 2, 512, {{"scale", "1"}}));
  EXPECT_EQ(model_settings("qwen3.5", "none", 0, notes), shape(24, 4, 256));
  EXPECT_THAT(notes, IsEmpty());
  EXPECT_THROWS(BadInput, model_settings("gemma-4", "sparse", 0, notes),
                "its kinds are local, global");
  EXPECT_THROWS(BadInput, model_settings("qwen3.5", "recurrent", 0, notes), "no attention to run");
  EXPECT_THROWS(BadInput, model_settings("none", "local", 0, notes), "needs a model");
}

TEST(Models, CodeGetsOnlyTheFeaturesThatItDeclares) {
  Notes notes;
  Settings whole = model_settings("deepseek-v3.2", "none", every_feature, notes);
  const Settings scale{{"scale", whole.at("scale")}};
  EXPECT_NEAR(parse_real(whole.extract("scale").mapped()), 0.1352, 1e-4);
  EXPECT_EQ(whole, shape(128, 1, 576, {{"v_dim", "512"}, {"latent", "true"}, {"top_k", "2048"}}));
  EXPECT_THAT(notes, IsEmpty());

  Settings expanded = shape(128, 128, 192, scale);
  expanded["v_dim"] = "128";
  EXPECT_EQ(model_settings("deepseek-v3.2", "none", 0, notes), expanded);
  EXPECT_THAT(notes, ElementsAre(HasSubstr("feature latent"), HasSubstr("feature indices")));

  notes.clear();
  EXPECT_FALSE(
      model_settings("deepseek-v4", "pooled-4", ATTNLAB_LATENT, notes).contains("extra_top_k"));
  EXPECT_THAT(notes, ElementsAre(HasSubstr("feature extra_keys")));
}

TEST(Models, EachKernelOfAGridGetsItsOwnFormAndFlagsWin) {
  Notes told;
  const Audience audience{
      [](const KernelChoice& kernel) { return kernel.name == "new" ? every_feature : 0; },
      [&](const std::string& note) { told.push_back(note); }};
  const auto dims = [&](const Grid& flags) {
    std::vector<int64_t> all;
    const Grid grid{{"model", {"deepseek-v3.2"}}, {"kernel", {"new", "old"}}, {"batch", {"1"}}};
    for (const Point& point : expand({grid}, flags, audience)) all.push_back(point.layer.head_dim);
    return all;
  };
  EXPECT_THAT(dims({{"batch", {"1", "2"}}}), ElementsAre(576, 192, 576, 192));
  EXPECT_EQ(told.size(), 2);
  told.clear();
  EXPECT_THAT(dims({{"latent", {"true", "false"}}, {"top_k", {"none"}}}),
              ElementsAre(576, 576, 192, 192));
  EXPECT_THAT(told, IsEmpty());
}

TEST(ModelConfig, WindowNeedsALayerThatUsesIt) {
  EXPECT_EQ(
      default_layer(
          R"({"n_head": 2, "n_embd": 8, "sliding_window": 4, "layer_types": ["full_attention"]})"),
      shape(2, 2, 4));
}

TEST(ModelConfig, ReadsTheInfinitiesThatPythonWrites) {
  EXPECT_EQ(default_layer(R"({"n_head": 2, "n_embd": 8, "limit": [-Infinity, Infinity, NaN]})"),
            shape(2, 2, 4));
}

TEST(ModelConfig, OtherFamilies) {
  EXPECT_EQ(
      default_layer(R"({"model_type": "falcon", "hidden_size": 4544, "num_attention_heads": 71})"),
      shape(71, 1, 64));
  EXPECT_EQ(default_layer(R"({"model_type": "bloom", "n_embed": 1024, "n_head": 16})"),
            shape(16, 16, 64, {{"alibi", "true"}}));
  EXPECT_EQ(default_layer(R"({"d_model": 6144, "n_heads": 48, "attn_config": {"kv_n_heads": 8}})"),
            shape(48, 8, 128));
  EXPECT_EQ(
      default_layer(
          R"({"num_attention_heads": 128, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128})"),
      shape(128, 128, 192, {{"v_dim", "128"}}));
}

TEST(ModelConfig, NamesWhatIsWrong) {
  EXPECT_THROWS(BadInput, default_layer("[1]"), "expected a JSON object");
  EXPECT_THROWS(BadInput, default_layer("{\"n_head\": 2,"), "not a valid config");
  EXPECT_THROWS(BadInput, default_layer(R"({"n_head": "two"})"), "n_head must be a number");
  EXPECT_THROWS(BadInput, default_layer(R"({"n_head": 2})"), "neither head_dim nor hidden_size");
  const auto with = [](const std::string& pair) {
    return default_layer(R"({"n_head": 2, "head_dim": 8, )" + pair + "}");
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
  EXPECT_THROWS(BadInput, with(R"("model_type": 3)"), "model_type must be text, not number");
  EXPECT_THROWS(BadInput, with(R"("layer_types": "full")"), "layer_types must be a list");
  EXPECT_THROWS(BadInput, with(R"("layer_types": ["full", null])"), "layer_types[1] must be text");
}

}  // namespace
}  // namespace attnlab
