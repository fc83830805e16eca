#include "scenarios/models.h"

#include <algorithm>
#include <cmath>

#include "core/formats/file.h"

namespace attnlab {
namespace {

Settings attention(int64_t q_heads, int64_t kv_heads, int64_t dim, Settings extras = {}) {
  extras.insert(
      {{"q_heads", to_text(q_heads)}, {"kv_heads", to_text(kv_heads)}, {"head_dim", to_text(dim)}});
  return extras;
}

template <class Parse>
auto read_config(const std::string& model, const Parse& parse) {
  Path path = model;
  if (!looks_like_file(path)) throw unknown_name("model", model, names_of(presets()));
  if (std::filesystem::is_directory(path)) path /= "config.json";
  const std::string text = read_file(path, max_config_bytes);
  return within(path.string(), [&] { return parse(text); });
}

}  // namespace

std::vector<bool> layer_pattern(int64_t layers, int64_t period) {
  std::vector<bool> local(layers, true);
  for (int64_t end = period; period > 0 && end <= layers; end += period) local[end - 1] = false;
  return local;
}

// An architecture starts with its layers, hidden size, intermediate size and vocabulary.
const std::vector<Preset>& presets() {
  constexpr bool tied = true;
  constexpr bool gated = true;
  static const std::vector<Preset> table{
      {"mistral-7b",
       attention(32, 8, 128, {{"window", "4096"}}),
       {layer_pattern(32, 0), 4096, 14336, 32000}},
      {"llama-3-8b", attention(32, 8, 128), {layer_pattern(32, 0), 4096, 14336, 128256}},
      {"qwen2.5-7b", attention(28, 4, 128), {layer_pattern(28, 0), 3584, 18944, 152064}},
      {"phi-3-mini",
       attention(32, 32, 96, {{"window", "2047"}}),
       {layer_pattern(32, 0), 3072, 8192, 32064}},
      {"gemma-2-9b",
       attention(16, 8, 256, {{"window", "4096"}, {"softcap", "50"}}),
       {layer_pattern(42, 2), 3584, 14336, 256000, tied}},
      {"gemma-3-27b",
       attention(32, 16, 128, {{"window", "1024"}, {"scale", to_text(1 / std::sqrt(168.0))}}),
       {layer_pattern(62, 6), 5376, 21504, 262208, tied}},
      // The 20B model: 4 of 32 experts.
      {"gpt-oss",
       attention(64, 8, 64, {{"window", "128"}, {"sink_logits", "true"}}),
       {layer_pattern(24, 2), 2880, 2880, 201088, !tied, gated, 32, 4}},
      // One of 16 experts, and a shared one.
      {"llama-4-scout",
       attention(40, 8, 128, {{"local_block", "8192"}}),
       {layer_pattern(48, 4), 5120, 8192, 202048, !tied, gated, 17, 2}},
  };
  return table;
}

bool is_preset(const std::string& model) {
  return means_none(model) || std::ranges::count(presets(), model, &Preset::name) > 0;
}

Settings model_settings(const std::string& model) {
  if (means_none(model)) return {};
  if (is_preset(model)) return std::ranges::find(presets(), model, &Preset::name)->settings;
  return read_config(model, parse_model_config);
}

Architecture model_architecture(const std::string& model) {
  if (means_none(model)) throw BadInput("name a model: a preset or a config.json");
  if (is_preset(model)) return std::ranges::find(presets(), model, &Preset::name)->architecture;
  return read_config(model, parse_architecture);
}

}  // namespace attnlab
