#include "check/suite/scope.h"

#include <algorithm>

#include "core/support/random.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

void pin_and_validate(const Scope& scope, Trial& trial) {
  if (scope.pin) scope.pin(trial);
  validate(trial.layer);
  validate(trial.run, trial.layer.spec);
  lay_out(trial.layer, trial.run.cache, 2);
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
          .standard_values = turn % 2 == 0,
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

}  // namespace attnlab::conformance
