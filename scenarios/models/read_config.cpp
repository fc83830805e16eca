// From the text of a config.json to a model: each layer is read, and equal ones are one kind.
#include <algorithm>

#include "scenarios/models.h"
#include "scenarios/models/readers.h"

namespace attnlab {
namespace {

/// Enough for every kind to turn up in a config that does not say how many layers it has.
constexpr int64_t nominal_layers = 128;

int64_t count_layers(Config& config, Model& model) {
  const auto stated = config.count({"num_hidden_layers", "n_layer", "n_layers", "num_layers"});
  const auto listed = listed_layers(config);
  // A list may go on with the layers that only draft further tokens.
  const int64_t drafting = config.count({"num_nextn_predict_layers"}).value_or(0);
  int64_t layers = stated.value_or(listed.value_or(0));
  if (listed && *listed != layers && *listed != layers + drafting) {
    model.obstacle = fmt::format("{} layer types are listed for {} layers", *listed, layers);
    layers = *listed;
  } else if (layers == 0) {
    model.obstacle = "found no num_hidden_layers";
  } else if (layers > max_layers) {
    model.obstacle =
        fmt::format("num_hidden_layers is too large: at most {}, got {}", max_layers, layers);
  }
  return layers == 0 ? nominal_layers : std::min(layers, max_layers);
}

LayerKind read_kind(Config& config, LayerType type) {
  if (type == LayerType::mlp_only || type == LayerType::experts_only)
    return {.name = "mlp", .parameters = 0};
  if (type == LayerType::recurrent) return recurrent_kind(config);
  LayerKind kind = attention_kind(config, type);
  if (type == LayerType::hybrid) kind.state = recurrent_kind(config).state;
  return kind;
}

/// The default goes first: a local kind, a plain one if there is one, and else the commonest.
void order_kinds(Model& model) {
  const auto rank = [&](size_t index) {
    const LayerKind& kind = model.kinds[index];
    return std::tuple(kind.attends(), !kind.shares_cache, kind.is_local(), kind.name == "local",
                      std::ranges::count(model.layers, index, &ModelLayer::kind));
  };
  size_t first = 0;
  for (size_t index = 1; index < model.kinds.size(); ++index)
    first = rank(index) > rank(first) ? index : first;
  std::swap(model.kinds[0], model.kinds[first]);
  for (ModelLayer& layer : model.layers) {
    if (layer.kind == 0 || layer.kind == first) layer.kind = first - layer.kind;
  }
}

void number_namesakes(std::vector<LayerKind>& kinds) {
  std::map<std::string, int> seen;
  for (LayerKind& kind : kinds) {
    if (const int number = ++seen[kind.name]; number > 1) kind.name += fmt::format("-{}", number);
  }
}

Model read_model(Config& config) {
  Model model;
  std::vector<LayerType> types(count_layers(config, model));
  for (int64_t layer = 0; layer < std::ssize(types); ++layer) {
    config.focus(layer, std::ssize(types));
    types[layer] = layer_type_of(config);
    const LayerKind kind = read_kind(config, types[layer]);
    const auto index =
        static_cast<size_t>(std::ranges::find(model.kinds, kind) - model.kinds.begin());
    if (index == model.kinds.size()) model.kinds.push_back(kind);
    model.layers.push_back({index});
  }
  order_kinds(model);
  number_namesakes(model.kinds);
  model.doubts = config.doubts();
  try {  // a layer can be run without them
    read_weights(config, types, model);
  } catch (const BadInput& error) {
    if (model.obstacle.empty()) model.obstacle = error.what();
  }
  return model;
}

}  // namespace

Model parse_model_config(std::string text) try {
  // Python writes these three words, which are not JSON, and published configs have them.
  for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
    for (size_t at = 0; (at = text.find(word, at)) != std::string::npos;) {
      text.replace(at, word.size(), "null");
    }
  }
  const Json whole = parse_json(text);
  Config config(whole);
  return read_model(config);
} catch (const Json::exception& error) {
  throw BadInput("not a valid config: {}", error.what());
}

}  // namespace attnlab
