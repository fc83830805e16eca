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
  const Point pinned = to_point(given);
  scope.kernel = pinned.run.kernel;
  scope.pin = [given, switched_on = pinned.generated](Trial& trial) {
    Point point{.layer = trial.layer, .generated = trial.generated, .run = trial.run};
    for (const auto& [name, text] : given) find_axis(name).set(point, text);
    if (given.contains("kv_heads") && !given.contains("q_heads")) {
      point.layer.q_heads = checked_product({point.layer.kv_heads, trial.layer.group()});
    }
    trial.layer = point.layer;
    trial.generated = point.generated;
    // A switch such as --alibi means the same values here as in a sweep.
    const auto is_pinned_standard = [&](const HeadTerm& row) {
      return row.usual_is_standard && (switched_on & row.term.feature) != 0;
    };
    if (std::ranges::any_of(head_terms(), is_pinned_standard)) trial.standard_values = true;
    trial.run = point.run;
  };
}

}  // namespace attnlab::conformance
