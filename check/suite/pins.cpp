#include "check/suite/pins.h"

#include <algorithm>

#include "scenarios/models.h"

namespace attnlab::conformance {
namespace {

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

}  // namespace

void pin_axes(Scope& scope, Settings given) {
  if (given.contains("model")) given.merge(model_settings(given.extract("model").mapped()));
  if (given.contains("k_strides") || given.contains("v_strides"))
    given.try_emplace("layout", "custom");

  Abilities& subject = scope.subject;
  const std::vector<DType> dtypes = take_list<DType>(given, "dtype");
  for (const DType dtype : dtypes) {
    validate(Layer{.dtype = dtype});
    if (std::ranges::count(subject.dtypes, dtype) == 0)
      throw Unsupported("{} does not support {}", subject.name, name_of(dtype));
  }
  if (!dtypes.empty()) subject.dtypes = dtypes;
  if (given.contains("head_dim")) subject.head_dims = take_list<int64_t>(given, "head_dim");
  scope.kernel = to_point(given).run.kernel;

  scope.pin = [given](Trial& trial) {
    Point point{.layer = trial.layer,
                .alibi = trial.alibi,
                .sink_logits = trial.sink_logits,
                .run = trial.run};
    for (const auto& [name, text] : given) find_axis(name).set(point, text);
    if (given.contains("kv_heads") && !given.contains("q_heads")) {
      point.layer.q_heads = checked_product({point.layer.kv_heads, trial.layer.group()});
    }
    trial.layer = point.layer;
    trial.alibi = point.alibi;
    trial.sink_logits = point.sink_logits;
    trial.run = point.run;
  };
}

Features parse_features(std::string_view list) {
  const std::vector<std::string> names = feature_names(all_features);
  Features features = 0;
  for (std::string name : split(list, ',')) {
    std::ranges::replace(name, '-', '_');
    const auto found = std::ranges::find(names, name);
    if (found == names.end() && name != "all") throw unknown_name("feature", name, names);
    features |= name == "all" ? all_features : Features{1} << (found - names.begin());
  }
  return (features & ATTNLAB_LOOKAHEAD) != 0 ? features | ATTNLAB_NON_CAUSAL : features;
}

}  // namespace attnlab::conformance
