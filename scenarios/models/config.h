// The keys of a Hugging Face config.json. A key counts as understood once something has read it, so
// whatever no reader asks for is found out.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "core/formats/json.h"
#include "core/support/text.h"

namespace attnlab {

/// The names that families give to one setting.
using Keys = std::initializer_list<std::string_view>;

/// The language model's settings. Those of a nested object are named OBJECT.KEY. A key that is
/// absent takes its family's default, and one that is null is switched off.
///
/// A reader gets nothing, and a doubt is noted, where it expects one value and finds a list or an
/// object. Any other wrong type throws BadInput.
class Config {
 public:
  /// `whole` must outlive it.
  explicit Config(const Json& whole);

  /// From here on, keys have their values for this layer.
  void focus(int64_t layer, int64_t layers);
  int64_t layer() const { return layer_; }
  int64_t layers() const { return layers_; }
  bool has_per_layer_config() const { return !per_layer_.empty(); }

  /// Does not count as reading them.
  bool has(Keys keys) const { return locate(keys).value != nullptr; }
  /// Even as null.
  bool mentions(std::string_view key) const;
  /// Counts them as understood, whatever they hold.
  void accept(Keys keys);

  // The value of the first of these keys that is set. Others that agree with it are understood too.
  const Json* find(Keys keys);
  std::optional<double> real(Keys keys);
  /// Some configs write 0, -1 or "auto" for a setting that is off or follows from others.
  std::optional<int64_t> count(Keys keys);
  std::optional<bool> flag(Keys keys);
  /// Empty if it is not set.
  std::string word(Keys keys);
  const Json* list(Keys keys);

  /// Whether a list of layers' numbers, which start at `first`, has this layer's.
  std::optional<bool> lists_layer(Keys keys, int64_t first = 0);

  /// Notes a key, or a key and its value, as not understood.
  void doubt(const std::string& what);
  /// For a key that every family whose code reads it has a default for.
  void doubt_if_foreign(const char* key);
  /// Those, and every key that was not read and is not known to be harmless.
  std::vector<std::string> doubts() const;

 private:
  struct Entry {
    std::string name;
    const Json* value = nullptr;
  };

  void add(const std::string& prefix, const Json& object);
  void add_layers(const Json& per_layer_config);
  void add_wrapper(const Json& wrapper);
  void choose_family(std::span<const Json* const> levels);
  Entry locate(Keys keys) const;
  Entry single(Keys keys);

  using Values = std::map<std::string, const Json*, std::less<>>;
  Values given_;
  std::map<int64_t, Values> per_layer_;
  const Json* defaults_ = nullptr;
  std::set<std::string, std::less<>> read_;
  std::vector<std::string> doubts_;
  int64_t layer_ = 0;
  int64_t layers_ = 0;
};

/// Throws BadInput, with `name`, unless it is text.
std::string as_word(const Json& value, std::string_view name);

/// The defaults of the family that a model_type or the name of a class stands for; null if unknown.
const Json* family_defaults(std::string_view name);

/// Whether a model of several media with this model_type is known to leave its language model
/// alone.
bool is_known_wrapper(std::string_view type);

/// Whether a setting is known to bear on neither attention nor the cache.
bool is_harmless(std::string_view key, const Json& value);

}  // namespace attnlab
