#include "check/suite/scope.h"

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "core/support/random.h"
#include "core/support/text.h"
#include "scenarios/models.h"

namespace attnlab::conformance {
namespace {

void pin_and_validate(const Scope& scope, Trial& trial) {
  scope.pin(trial);
  validate(trial.layer);
  validate(trial.run, trial.layer.spec);
  lay_out(trial.layer, trial.run.cache, 2);
}

/// Takes an axis out of the settings. Empty if it is not there.
template <class T>
std::vector<T> take_list(Settings& given, const std::string& name) {
  std::vector<T> list;
  if (!given.contains(name)) return list;
  for (const std::string& text : split(given.extract(name).mapped(), ',')) {
    within(name, [&] { from_text(text, list.emplace_back()); });
  }
  return list;
}

Point point_of(const Trial& trial) {
  return {.layer = trial.layer, .generated = trial.generated, .run = trial.run};
}

bool sets(const Pin::Choice& choice, std::string_view axis) {
  return std::ranges::any_of(choice.settings,
                             [&](const auto& each) { return each.first->name == axis; });
}

/// With each text as the axis itself would write it, so that values can be compared as text.
Pin::Choice choice_of(const std::string& text, const Settings& settings) {
  Pin::Choice choice{text};
  for (const auto& [name, value] : settings) {
    const Axis& axis = find_axis(name);
    Point point;
    axis.set(point, value);
    choice.settings.emplace_back(&axis, axis.get(point));
  }
  return choice;
}

/// A model has one kind of list, so the suite does not vary that.
Settings settings_of_layer(const std::string& model, const std::string& layer, Settings given,
                           Features declared, Notes& notes) {
  const Settings flags = given;
  given.insert({{"model", model}, {"layer", layer}});
  Settings own = with_model(given, declared, notes);
  if (own.contains("top_k")) own.insert({{"index_block", "1"}, {"list_heads", "one"}});
  if (own.contains("extra_ratio")) own.try_emplace("extra_top_k", "none");
  std::erase_if(own, [&](const auto& each) {
    return flags.contains(each.first) || each.first == "model" || each.first == "layer";
  });
  return own;
}

/// The settings of one model's layer join those given. Several become a pin of their own.
std::optional<Pin> take_models(Settings& given, Features declared) {
  const auto take = [&](const char* axis) {
    const std::string list = given.contains(axis) ? given.extract(axis).mapped() : "none";
    return std::filesystem::exists(list) ? std::vector{list} : split(list, ',');
  };
  if (!given.contains("model") && !given.contains("layer")) return std::nullopt;
  const std::vector<std::string> models = take("model");
  const std::vector<std::string> layers = take("layer");
  Notes notes;
  Pin pin{"model"};
  for (const std::string& model : models) {
    for (const std::string& layer : layers) {
      Settings settings = settings_of_layer(model, layer, given, declared, notes);
      if (models.size() * layers.size() == 1) {
        given.merge(settings);
      } else {
        settings.erase("dtype");
        const std::string name = means_none(layer) ? model : fmt::format("{} {}", model, layer);
        pin.choices.push_back(choice_of(name, settings));
      }
    }
  }
  std::ranges::for_each(notes, print_note);
  return pin.choices.empty() ? std::nullopt : std::optional(pin);
}

/// Where one format is given with no dim, the one that it is made for.
void add_shape_of_format(Settings& given) {
  if (given.contains("head_dim") || !given.contains("kv_dtype") ||
      given["kv_dtype"].find(',') != std::string::npos)
    return;
  Layer layer = to_point({{"kv_dtype", given["kv_dtype"]}}).layer;
  set_format(layer, layer.kv_dtype);
  if (layer.latent) {
    given.insert({{"latent", "true"},
                  {"head_dim", to_text(layer.head_dim)},
                  {"v_dim", to_text(layer.v_dim)}});
  } else if (layer.kv_dtype.grouping && layer.kv_dtype.grouping->group > Scope().usual_dim) {
    given["head_dim"] = to_text(layer.kv_dtype.grouping->group);
  }
}

}  // namespace

void set_dtype(Layer& layer, DType dtype) {
  if (layer.kv_dtype == layer.dtype) layer.kv_dtype = dtype;
  layer.dtype = dtype;
}

void set_dim(Layer& layer, int64_t dim) {
  if (layer.v_dim == layer.head_dim) layer.v_dim = dim;
  layer.head_dim = dim;
}

void narrow_values(Layer& layer) {
  layer.v_dim = layer.head_dim > 128 ? layer.head_dim - 64 : (layer.head_dim + 1) / 2;
}

void set_format(Layer& layer, const CacheFormat& format) {
  layer.kv_dtype = format;
  if (!format.grouping || format.grouping->tail == 0) return;
  layer.latent = true;
  layer.v_dim = 512;
  layer.head_dim = layer.v_dim + format.grouping->tail;
}

void Pin::Choice::apply(Trial& trial) const {
  Point point = point_of(trial);
  for (const auto& [axis, value] : settings) axis->set(point, value);
  if (trial.layer.v_dim == trial.layer.head_dim && !sets(*this, "v_dim"))
    point.layer.v_dim = point.layer.head_dim;
  trial.layer = std::move(point.layer);
  trial.generated = point.generated;
  trial.run = std::move(point.run);
}

bool Pin::Choice::is_met_by(const Trial& trial) const {
  const Point point = point_of(trial);
  return std::ranges::all_of(
      settings, [&](const auto& each) { return each.first->get(point) == each.second; });
}

bool Scope::is_pinned(std::string_view axis) const {
  return std::ranges::any_of(pins, [&](const Pin& each) {
    return std::ranges::any_of(each.choices,
                               [&](const Pin::Choice& one) { return sets(one, axis); });
  });
}

bool Scope::reaches_subject(const Pin& pin) const {
  return subject.paged || find_axis(pin.axis).group <= AxisGroup::attention;
}

std::vector<const Pin*> Scope::lists() const {
  std::vector<const Pin*> lists;
  for (const Pin& pin : pins) {
    if (pin.choices.size() > 1 && reaches_subject(pin)) lists.push_back(&pin);
  }
  return lists;
}

void Scope::pin(Trial& trial) const {
  if (pins.empty()) return;
  const int64_t group = std::max<int64_t>(trial.layer.group(), 1);
  const Trial given{.layer = trial.layer, .generated = trial.generated, .run = trial.run};
  const auto is_met = [&](const Pin::Choice& choice) { return choice.is_met_by(given); };
  for (const Pin& each : pins) {
    if (std::ranges::none_of(each.choices, is_met)) each.choices[0].apply(trial);
  }
  Layer& layer = trial.layer;
  if (is_pinned("q_heads") == is_pinned("kv_heads") || std::min(layer.q_heads, layer.kv_heads) < 1)
    return;
  if (is_pinned("q_heads")) {
    layer.kv_heads = std::gcd(layer.q_heads, layer.kv_heads);
  } else {
    layer.q_heads = checked_product({layer.kv_heads, group});
  }
}

Trial Scope::base(int64_t turn) const {
  const int64_t dtypes = std::ssize(subject.dtypes);
  const DType dtype = subject.dtypes[turn % dtypes];
  const std::vector<int64_t>& dims = subject.head_dims;
  const int64_t dim = dims.empty() ? usual_dim : dims[turn / dtypes % std::ssize(dims)];
  return {.layer = {.q_heads = 2,
                    .kv_heads = 1,
                    .head_dim = dim,
                    .v_dim = dim,
                    .dtype = dtype,
                    .kv_dtype = dtype},
          .run = {.cache = {.seed = seed + turn, .filler = poison},
                  .kernel = kernel,
                  .chunk = whole_chunk},
          .seed = Random{seed, turn}.below(max_position),
          .conventions = conventions};
}

std::optional<Trial> Scope::fit(Trial trial) const try {
  if (!subject.paged)
    trial.run = {.cache = {.filler = trial.run.cache.filler},
                 .chunk = whole_chunk,
                 .contract = {.views = trial.run.contract.views,
                              .one_processor = trial.run.contract.one_processor,
                              .turn = trial.run.contract.turn}};
  pin_and_validate(*this, trial);
  const auto is_idle = [](const Lengths& lengths) { return lengths.q_len == 0; };
  const bool dim_listed =
      subject.head_dims.empty() || std::ranges::count(subject.head_dims, trial.layer.head_dim) > 0;
  const bool fits = has(trial.features()) && dim_listed &&
                    trial.longest_kv_len() <= subject.max_len &&
                    std::ranges::count(subject.dtypes, trial.layer.dtype) > 0 &&
                    (subject.batches || trial.sequences.size() == 1) &&
                    (subject.paged || trial.twin != Twin::page_order) &&
                    !std::ranges::all_of(trial.sequences, is_idle) && has_fitting_data(trial) &&
                    has_fitting_drawn_terms(trial);
  return fits ? std::optional(std::move(trial)) : std::nullopt;
} catch (const BadInput&) {
  return std::nullopt;
}

Features pinned_features(const Scope& scope) {
  Features features = 0;
  const auto add = [&](const Pin::Choice& choice) {
    Trial trial = scope.base(0);
    if (scope.has(ATTNLAB_WINDOW)) trial.layer.spec.window = 1;  // which a rotating cache needs
    choice.apply(trial);
    pin_and_validate(scope, trial);
    features |= trial.features();
  };
  add({});
  for (const Pin& pin : scope.pins) std::ranges::for_each(pin.choices, add);
  return features;
}

void validate(const Scope& scope) {
  if (scope.subject.dtypes.empty()) throw Unsupported("{} takes no dtype", scope.subject.name);
  require_range("max_len", scope.subject.max_len, 1, max_position);
  for (const int64_t dim : scope.subject.head_dims) require_range("head_dim", dim, 1, max_dim);
  for (const ScalarTerm& row : scalar_terms()) {
    const bool has_lists = row.term.name == "list_heads" && scope.has(ATTNLAB_EXTRA_KEYS);
    if (scope.is_pinned(row.term.name) && (row.only_with & later_terms) != 0 &&
        !scope.has(row.only_with) && !has_lists)
      throw BadInput("{} has no effect without the feature {}", row.term.name,
                     row.term.feature_name);
  }
  if (const Features missing = pinned_features(scope) & ~scope.subject.features; missing != 0) {
    throw Unsupported("{} does not support {}", scope.subject.name,
                      join(feature_names(missing), ", "));
  }
}

void pin_axes(Scope& scope, Settings given) {
  scope.conventions = take_conventions(given);
  scope.conventions.precision.tensor_cores = scope.subject.tensor_cores;
  if (std::optional<Pin> models = take_models(given, scope.subject.features))
    scope.pins.push_back(std::move(*models));
  if (given.contains("k_strides") || given.contains("v_strides"))
    given.try_emplace("layout", "custom");

  add_shape_of_format(given);
  Abilities& subject = scope.subject;
  const std::vector<DType> dtypes = take_list<DType>(given, "dtype");
  for (const DType dtype : dtypes) {
    validate(Layer{.dtype = dtype});
    if (std::ranges::count(subject.dtypes, dtype) == 0)
      throw Unsupported("{} does not support {}", subject.name, name_of(dtype));
  }
  if (!dtypes.empty()) subject.dtypes = dtypes;
  if (given.contains("head_dim")) subject.head_dims = take_list<int64_t>(given, "head_dim");
  for (auto& [name, list] : given) {
    Pin pin{find_axis(name).name};
    for (const std::string& text : split(list, ','))
      pin.choices.push_back(choice_of(text, {{name, text}}));
    list = pin.choices[0].text;
    scope.pins.push_back(std::move(pin));
  }
  scope.kernel = to_point(given).run.kernel;
}

}  // namespace attnlab::conformance
