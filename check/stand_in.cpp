#include "check/stand_in.h"

#include "check/attempt.h"
#include "check/suite/budget.h"

namespace attnlab::conformance {

int64_t find_usual_dim(Subject& subject, const Scope& scope) {
  if (!scope.subject.attends || !scope.subject.head_dims.empty()) return scope.usual_dim;
  for (const int64_t dim : {64, 128, 96, 256, 32, 80, 16}) {
    Trial trial = scope.base(0);
    set_dim(trial.layer, dim);
    trial.sequences = {{1, 1}};
    const std::optional<Trial> fitted = scope.fit(trial);
    if (fitted && attempt(subject, *fitted).verdict != Verdict::skipped) return dim;
  }
  return scope.usual_dim;
}

bool StandIns::takes(Trial trial) {
  trial.sequences = {{1, 1}};
  trial.twin = Twin::none;
  trial.run.cache.spare_pages = 0;
  const std::optional<Trial> tiny = scope_.fit(with_data(trial, Scores::normal, Values::mixed));
  return tiny && attempt(subject_, *tiny).verdict != Verdict::skipped;
}

// Makes the trial plainer until it is taken, and then undoes each change that was not needed.
StandIns::Changes StandIns::find_changes(const Trial& trial) {
  const Layer plain = scope_.base(0).layer;
  Changes all{[](Trial& t) {
                CacheOptions& cache = t.run.cache;
                cache = {.page_size = cache.page_size,
                         .seed = cache.seed,
                         .spare_pages = cache.spare_pages,
                         .filler = cache.filler};
              },
              [=](Trial& t) { t.layer.v_dim = t.layer.head_dim; },
              [=](Trial& t) { set_dim(t.layer, plain.head_dim); },
              [](Trial& t) { t.run.cache.page_size = CacheOptions().page_size; },
              [=](Trial& t) { t.layer.q_heads = plain.q_heads, t.layer.kv_heads = plain.kv_heads; },
              [=](Trial& t) { set_dtype(t.layer, plain.dtype); }};
  for (const Term* term : all_terms())
    all.emplace_back([term](Trial& t) { t.generated &= ~term->feature; });
  for (const ScalarTerm& row : scalar_terms())
    all.emplace_back([&row](Trial& t) { row.turn_off(t.layer); });

  const auto after = [&](const Changes& changes) {
    Trial changed = trial;
    for (const auto& change : changes) change(changed);
    return changed;
  };
  const auto text_of = [](const Trial& each) { return describe(each) + describe(each.run); };
  if (takes(trial)) return {};
  Changes made;
  for (const auto& change : all) {
    const std::string before = text_of(after(made));
    made.push_back(change);
    if (text_of(after(made)) == before) {
      made.pop_back();
    } else if (takes(after(made))) {
      for (int64_t index = std::ssize(made) - 2; index >= 0; --index) {
        Changes fewer = made;
        fewer.erase(fewer.begin() + index);
        if (takes(after(fewer))) made = std::move(fewer);
      }
      return made;
    }
  }
  return {};
}

std::optional<Trial> StandIns::for_refused(const Trial& trial) {
  const std::string key = describe_variant(trial) + describe(RunOptions{.cache = trial.run.cache});
  if (!known_.contains(key)) known_[key] = find_changes(trial);
  if (known_[key].empty()) return std::nullopt;
  Trial changed = trial;
  for (const auto& change : known_[key]) change(changed);
  const Budget budget(scope_);
  const std::optional<Trial> fitted = scope_.fit(changed);
  const bool affordable =
      fitted && budget.cost(*fitted) <= std::max(3 * budget.most, budget.cost(trial));
  return affordable ? fitted : std::nullopt;
}

}  // namespace attnlab::conformance
