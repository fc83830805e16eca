#include "check/suite/scope.h"
#include <algorithm>
#include "core/support/random.h"
#include "core/support/text.h"
#include "scenarios/models.h"

namespace attnlab::conformance {
namespace {

void pin_and_validate(const Scope& scope, Trial& trial) {
  if (scope.pin) scope.pin(trial);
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

}  // namespace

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
          .seed = Random{seed, turn}.below(max_position)};
}

std::optional<Trial> Scope::fit(Trial trial) const try {
  if (!subject.paged)
    trial.run = {.cache = {.filler = trial.run.cache.filler}, .chunk = whole_chunk};
  pin_and_validate(*this, trial);
  const auto is_idle = [](const Lengths& lengths) { return lengths.q_len == 0; };
  const bool dim_listed =
      subject.head_dims.empty() || std::ranges::count(subject.head_dims, trial.layer.head_dim) > 0;
  const bool fits = has(trial.features()) && dim_listed &&
                    trial.longest_kv_len() <= subject.max_len &&
                    std::ranges::count(subject.dtypes, trial.layer.dtype) > 0 &&
                    (subject.batches || trial.sequences.size() == 1) &&
                    (subject.paged || trial.twin != Twin::page_order) &&
                    !std::ranges::all_of(trial.sequences, is_idle);
  return fits ? std::optional(std::move(trial)) : std::nullopt;
} catch (const BadInput&) {
  return std::nullopt;
}

Features pinned_features(const Scope& scope) {
  Trial trial = scope.base(0);
  if (scope.has(ATTNLAB_WINDOW)) trial.layer.spec.window = 1;  // which a rotating cache needs
  pin_and_validate(scope, trial);
  return trial.features();
}

void validate(const Scope& scope) {
  if (scope.subject.dtypes.empty()) throw Unsupported("{} takes no dtype", scope.subject.name);
  require_range("max_len", scope.subject.max_len, 1, max_position);
  for (const int64_t dim : scope.subject.head_dims) require_range("head_dim", dim, 1, max_dim);
  if (const Features missing = pinned_features(scope) & ~scope.subject.features; missing != 0) {
    throw Unsupported("{} does not support {}", scope.subject.name,
                      join(feature_names(missing), ", "));
  }
}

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
    Point point{.layer = trial.layer, .generated = trial.generated, .run = trial.run};
    for (const auto& [name, text] : given) find_axis(name).set(point, text);
    if (given.contains("kv_heads") && !given.contains("q_heads")) {
      point.layer.q_heads = checked_product({point.layer.kv_heads, trial.layer.group()});
    }
    trial.layer = point.layer;
    trial.generated = point.generated;
    trial.run = point.run;
  };
}

}  // namespace attnlab::conformance
