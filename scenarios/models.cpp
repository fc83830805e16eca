#include "scenarios/models.h"

#include <algorithm>
#include <cmath>

#include "core/formats/file.h"
#include "scenarios/model_config.h"

namespace attnlab {
namespace {

Preset preset(const char* name, int64_t q_heads, int64_t kv_heads, int64_t dim,
              Settings extras = {}) {
  extras.insert(
      {{"q_heads", to_text(q_heads)}, {"kv_heads", to_text(kv_heads)}, {"head_dim", to_text(dim)}});
  return {name, extras};
}

}  // namespace

const std::vector<Preset>& presets() {
  static const std::vector<Preset> table{
      preset("mistral-7b", 32, 8, 128, {{"window", "4096"}}),
      preset("llama-3-8b", 32, 8, 128),
      preset("qwen2.5-7b", 28, 4, 128),
      preset("phi-3-mini", 32, 32, 96, {{"window", "2047"}}),
      preset("gemma-2-9b", 16, 8, 256, {{"window", "4096"}, {"softcap", "50"}}),
      preset("gemma-3-27b", 32, 16, 128,
             {{"window", "1024"}, {"scale", to_text(1 / std::sqrt(168.0))}}),
      preset("gpt-oss", 64, 8, 64, {{"window", "128"}, {"sink_logits", "true"}}),
      preset("llama-4-scout", 40, 8, 128, {{"local_block", "8192"}}),
  };
  return table;
}

bool is_preset(const std::string& model) {
  return means_none(model) || std::ranges::count(presets(), model, &Preset::name) > 0;
}

Settings model_settings(const std::string& model) {
  if (means_none(model)) return {};
  if (is_preset(model)) return std::ranges::find(presets(), model, &Preset::name)->settings;
  Path path = model;
  if (!looks_like_file(path)) throw unknown_name("model", model, names_of(presets()));
  if (std::filesystem::is_directory(path)) path /= "config.json";
  const std::string text = read_file(path, max_config_bytes);
  return within(path.string(), [&] { return parse_model_config(text); });
}

}  // namespace attnlab
