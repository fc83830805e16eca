#include "scenarios/models.h"

#include <algorithm>

#include "core/formats/file.h"
#include "core/support/integer.h"
#include "scenarios/models/config.h"

namespace attnlab {
namespace {

/// A part of a layer that only some code takes.
struct OptionalPart {
  Features feature;
  const char* feature_name;
  std::vector<std::string> axes;  ///< the first turns it on
  const char* without;            ///< what other code gets
};

const std::array<OptionalPart, 3>& optional_parts() {
  static const std::array<OptionalPart, 3> parts{
      {{ATTNLAB_LATENT,
        "latent",
        {"latent"},
        "in its expanded form, with a K and a V for each head"},
       {ATTNLAB_INDICES,
        "indices",
        {"top_k", "index_block", "list_heads"},
        "without its lists of keys"},
       {ATTNLAB_EXTRA_KEYS,
        "extra_keys",
        {"extra_ratio", "extra_top_k"},
        "without its extra keys"}}};
  return parts;
}

std::string value_or_none(const Settings& settings, const char* axis) {
  return settings.contains(axis) ? settings.at(axis) : "none";
}

Model read_model_file(const std::string& name) {
  Path path = name;
  if (!looks_like_file(path)) throw unknown_name("model", name, names_of(presets()));
  if (std::filesystem::is_directory(path)) path /= "config.json";
  const std::string text = read_file(path, max_config_bytes);
  Model model = within(path.string(), [&] { return parse_model_config(text); });
  // NVIDIA's checkpoints say there how their cache is quantised.
  if (const Path beside = path.replace_filename("hf_quant_config.json"); exists(beside)) {
    const std::string scheme = read_file(beside, max_config_bytes);
    if (!is_harmless("quantization", within(beside.string(), [&] { return parse_json(scheme); })))
      model.doubts.emplace_back("the cache's format in hf_quant_config.json");
  }
  return model;
}

}  // namespace

bool is_preset(const std::string& model) {
  return means_none(model) || std::ranges::count(presets(), model, &Preset::name) > 0;
}

Model load_model(const std::string& name) {
  if (means_none(name)) return {.name = name};
  const auto preset = std::ranges::find(presets(), name, &Preset::name);
  Model model =
      preset == presets().end() ? read_model_file(name) : parse_model_config(preset->config);
  model.name = name;
  return model;
}

void add_note(Notes& notes, const std::string& note) {
  if (std::ranges::count(notes, note) == 0) notes.push_back(note);
}

void print_note(const std::string& note) { fmt::print(stderr, "{}\n", one_line(note)); }

void note_doubts(const Model& model, Notes& notes) {
  if (model.doubts.empty()) return;
  add_note(notes, fmt::format("{}: not understood: {}. Its attention and its cache may differ from "
                              "what was read",
                              model.name, join(model.doubts, ", ")));
}

Features features_used_by(const LayerKind& kind) {
  Features used = 0;
  for (const OptionalPart& part : optional_parts())
    used |= kind.attention.contains(part.axes.front()) ? part.feature : 0;
  return used;
}

const LayerKind& chosen_kind(const Model& model, const Settings& given) {
  static const LayerKind of_no_model;
  const std::string name = value_or_none(given, "layer");
  if (model.kinds.empty()) {
    if (means_none(name)) return of_no_model;
    throw BadInput("layer '{}' needs a model, whose kinds of layer it picks from", name);
  }
  const auto kind = means_none(name)
                        ? model.kinds.begin()
                        : std::ranges::find(model.kinds, lower_case(name), &LayerKind::name);
  if (kind == model.kinds.end()) {
    throw BadInput("{} has no layer '{}': its kinds are {}", model.name, name,
                   join(names_of(model.kinds), ", "));
  }
  if (!kind->attends())
    throw BadInput("the {} layers of {} have no attention to run", kind->name, model.name);
  return *kind;
}

Settings settings_of(const Model& model, const LayerKind& kind, Settings given, Features declared,
                     Notes& notes) {
  note_doubts(model, notes);
  Settings own = kind.attention;
  for (const OptionalPart& part : optional_parts()) {
    if (!own.contains(part.axes.front())) continue;
    const bool is_latent = part.feature == ATTNLAB_LATENT;
    if (const auto stated = given.find(part.axes.front()); stated != given.end()) {
      if (is_latent ? within("latent", [&] { return parse_switch(stated->second); })
                    : !means_none(stated->second))
        continue;
    } else if ((declared & part.feature) != 0) {
      continue;
    } else {
      add_note(notes,
               fmt::format("{}: code that does not declare the feature {} gets the {} layer {}",
                           model.name, part.feature_name, kind.name, part.without));
    }
    if (is_latent) own = kind.expanded;
    for (const std::string& axis : part.axes) own.erase(axis);
  }
  given.merge(own);
  return given;
}

Settings share_of(const Model& model, const LayerKind& kind, Settings given) {
  if (!kind.is_local() && std::ranges::any_of(model.kinds, &LayerKind::is_local)) {
    for (const char* axis : {"window", "local_block", "sink_tokens"}) given.erase(axis);
  }
  return given;
}

Settings with_model(const Settings& given, Features declared, Notes& notes) {
  const Model model = load_model(value_or_none(given, "model"));
  return settings_of(model, chosen_kind(model, given), given, declared, notes);
}

int64_t side_bytes_per_token(const LayerKind& kind, const Layer& layer) {
  const std::optional<int64_t> extra_ratio = layer.drawn.extra_ratio;
  const int64_t indexer_key = checked_product({kind.indexer.dim, size_of(layer.dtype)});
  return checked_sum(
      {extra_ratio && kind.has_cache() ? ceil_div(token_bytes(layer), *extra_ratio) : 0,
       ceil_div(indexer_key, kind.indexer.ratio)});
}

}  // namespace attnlab
