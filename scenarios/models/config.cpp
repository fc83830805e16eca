#include "scenarios/models/config.h"

#include <algorithm>
#include <cmath>

#include "core/support/integer.h"

namespace attnlab {
namespace {

/// Under which a model of several media keeps its language model, from the outside in.
constexpr std::array language_keys{"thinker_config", "text_config", "llm_config",
                                   "language_config"};

/// Objects whose keys are read one by one.
constexpr std::array nested_keys{"linear_attn_config",
                                 "sparse_attention_config",
                                 "attention_other_setting",
                                 "compress_rates",
                                 "ffn_config",
                                 "quantization_config",
                                 "quantization"};

bool is_among(std::string_view key, std::span<const char* const> keys) {
  return std::ranges::find(keys, key) != keys.end();
}

const Json* member(const Json& object, const char* key) {
  return object.contains(key) && !object.at(key).is_null() ? &object.at(key) : nullptr;
}

void require_object(const Json& value, std::string_view name) {
  if (!value.is_object()) throw BadInput("{} must be an object, not {}", name, value.type_name());
}

std::string model_type_of(const Json& level) {
  const Json* type = member(level, "model_type");
  return type == nullptr ? "" : as_word(*type, "model_type");
}

std::string class_of(const Json& level) {
  const Json* classes = member(level, "architectures");
  if (classes == nullptr || classes->empty()) return "";
  const Json& first = classes->is_array() ? classes->front() : *classes;
  return first.is_string() ? first.get<std::string>() : first.type_name();
}

std::string per_layer_name(std::string_view key) { return fmt::format("per_layer_config.{}", key); }

}  // namespace

std::string as_word(const Json& value, std::string_view name) {
  if (!value.is_string()) throw BadInput("{} must be text, not {}", name, value.type_name());
  return value.get<std::string>();
}

Config::Config(const Json& whole) {
  if (!whole.is_object()) throw BadInput("expected a JSON object");
  std::vector<const Json*> levels{&whole};  // from the language model outwards
  for (const char* key : language_keys) {
    if (const Json* inner = member(*levels.front(), key); inner != nullptr) {
      require_object(*inner, key);
      levels.insert(levels.begin(), inner);
    }
  }
  choose_family(levels);
  add("", *levels.front());
  for (const Json* wrapper : std::span(levels).subspan(1)) add_wrapper(*wrapper);
}

void Config::add(const std::string& prefix, const Json& object) {
  for (const auto& [key, value] : object.items()) {
    if (prefix.empty() && value.is_object() && is_among(key, nested_keys)) {
      add(key + ".", value);
    } else if (prefix.empty() && value.is_object() && key == "per_layer_config") {
      add_layers(value);
    } else if (!prefix.empty() || key != "attn_config") {
      given_[prefix + key] = &value;
    }
  }
  if (const Json* nested = member(object, "attn_config"); nested != nullptr && prefix.empty()) {
    require_object(*nested, "attn_config");
    for (const auto& [key, value] : nested->items()) given_[key] = &value;
  }
}

void Config::add_layers(const Json& per_layer_config) {
  for (const auto& [number, overrides] : per_layer_config.items()) {
    const std::string name = per_layer_name(number);
    require_object(overrides, name);
    Values& values = per_layer_[within(name, [text = number] { return parse_integer(text); })];
    for (const auto& [key, value] : overrides.items()) values[key] = &value;
  }
}

void Config::add_wrapper(const Json& wrapper) {
  if (const std::string type = model_type_of(wrapper); !type.empty() && !is_known_wrapper(type))
    doubt(fmt::format("model_type '{}'", type));
  for (const auto& [key, value] : wrapper.items()) {
    if (key == "tie_word_embeddings") given_.try_emplace(key, &value);
    // A wrapper may repeat its language model's keys, which are the ones that count.
    if (!is_among(key, language_keys) && !given_.contains(key) && !is_harmless(key, value))
      doubt(key);
  }
}

// A family's code may set the scale or place the layers with no key that says so. A config that
// names no code has only its keys to go by.
void Config::choose_family(std::span<const Json* const> levels) {
  std::string unknown;
  for (const Json* level : levels) {
    const std::string type = model_type_of(*level);
    const std::string name = class_of(*level);
    const Json* of_class = family_defaults(name);
    // Under an unknown language model, a wrapper's type only says what it usually holds.
    defaults_ = unknown.empty() ? family_defaults(type) : nullptr;
    if (defaults_ == nullptr) defaults_ = of_class;
    if (!name.empty() && of_class == nullptr && (defaults_ != nullptr || type.empty()))
      unknown = unknown.empty() ? fmt::format("architectures '{}'", name) : unknown;
    if (of_class != nullptr) return;
    if (defaults_ != nullptr) break;
    if (unknown.empty() && !type.empty()) unknown = fmt::format("model_type '{}'", type);
  }
  if (!unknown.empty()) doubt(unknown);
}

void Config::focus(int64_t layer, int64_t layers) {
  layer_ = layer;
  layers_ = layers;
}

Config::Entry Config::locate(Keys keys) const {
  const auto or_off = [](const Json* value) { return value->is_null() ? nullptr : value; };
  if (const auto own = per_layer_.find(layer_); layers_ > 0 && own != per_layer_.end()) {
    for (const std::string_view key : keys) {
      if (const auto found = own->second.find(key); found != own->second.end())
        return {per_layer_name(key), or_off(found->second)};
    }
  }
  bool is_off = false;
  for (const std::string_view key : keys) {
    const auto found = given_.find(key);
    if (found == given_.end()) continue;
    if (!found->second->is_null()) return {found->first, found->second};
    is_off = true;
  }
  if (is_off || defaults_ == nullptr) return {};
  for (const std::string_view key : keys) {
    if (const auto found = defaults_->find(key); found != defaults_->end())
      return {std::string(key), &*found};
  }
  return {};
}

bool Config::mentions(std::string_view key) const {
  return given_.contains(key) || !locate({key}).name.empty();
}

void Config::accept(Keys keys) {
  for (const std::string_view key : keys) {
    if (given_.contains(key)) read_.emplace(key);
  }
}

const Json* Config::find(Keys keys) {
  const auto [name, value] = locate(keys);
  if (!name.empty()) read_.insert(name);
  if (value == nullptr) return nullptr;
  for (const std::string_view key : keys) {
    const auto alias = given_.find(key);
    // Only plain values are compared, since a comparison recurses as deep as its operands.
    if (alias != given_.end() && value->is_primitive() && *alias->second == *value)
      read_.emplace(key);
  }
  return value;
}

Config::Entry Config::single(Keys keys) {
  if (find(keys) == nullptr) return {};
  Entry entry = locate(keys);
  if (entry.value->is_array() && layers_ > 0 && std::ssize(*entry.value) >= layers_)
    entry.value = &entry.value->at(layer_);
  if (entry.value->is_structured()) doubt(entry.name);
  return entry.value->is_structured() || entry.value->is_null() ? Entry{} : entry;
}

std::optional<double> Config::real(Keys keys) {
  const auto [name, value] = single(keys);
  if (value == nullptr || (value->is_string() && *value == "auto")) return std::nullopt;
  if (!value->is_number()) throw BadInput("{} must be a number, not {}", name, value->type_name());
  return value->get<double>();
}

std::optional<int64_t> Config::count(Keys keys) {
  const double value = real(keys).value_or(0);
  if (value != std::floor(value) || value > max_position) {
    throw BadInput("{} must be a whole number of at most {}, got {}", locate(keys).name,
                   max_position, value);
  }
  return value > 0 ? std::optional(static_cast<int64_t>(value)) : std::nullopt;
}

std::optional<bool> Config::flag(Keys keys) {
  const auto [name, value] = single(keys);
  if (value == nullptr) return std::nullopt;
  if (*value == 0 || *value == 1) return *value == 1;
  if (!value->is_boolean())
    throw BadInput("{} must be true or false, not {}", name, value->type_name());
  return value->get<bool>();
}

std::string Config::word(Keys keys) {
  const auto [name, value] = single(keys);
  return value == nullptr ? "" : as_word(*value, name);
}

const Json* Config::list(Keys keys) {
  const Json* value = find(keys);
  if (value != nullptr && !value->is_array())
    throw BadInput("{} must be a list, not {}", locate(keys).name, value->type_name());
  return value;
}

std::optional<bool> Config::lists_layer(Keys keys, int64_t first) {
  const Json* numbers = list(keys);
  if (numbers == nullptr) return std::nullopt;
  return std::find(numbers->begin(), numbers->end(), layer_ + first) != numbers->end();
}

void Config::doubt(const std::string& what) {
  if (std::ranges::count(doubts_, what) == 0) doubts_.push_back(what);
}

void Config::doubt_if_foreign(const char* key) {
  if (defaults_ != nullptr && !defaults_->contains(key) && has({key}))
    doubt(fmt::format("{}, which this family's code may ignore", key));
}

std::vector<std::string> Config::doubts() const {
  std::set<std::string> unread;
  for (const auto& [key, value] : given_) {
    if (!read_.contains(key) && !is_harmless(key, *value)) unread.insert(key);
  }
  for (const auto& [layer, values] : per_layer_) {
    for (const auto& [key, value] : values) {
      if (!read_.contains(per_layer_name(key)) && !is_harmless(key, *value))
        unread.insert(per_layer_name(key));
    }
  }
  std::vector<std::string> all = doubts_;
  for (const std::string& key : doubts_) unread.erase(key);
  all.insert(all.end(), unread.begin(), unread.end());
  return all;
}

}  // namespace attnlab
