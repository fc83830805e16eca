#include "check/suite/suite.h"

#include <algorithm>
#include <map>
#include <set>

#include "check/suite/combiner.h"
#include "check/suite/factors.h"
#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

/// In the order in which they run: the cheap ones first.
const std::vector<std::string> group_names{"window", "options", "lists",    "positions",  "batches",
                                           "caches", "values",  "edges",    "invariance", "merge",
                                           "models", "offsets", "long",     "shapes",     "random",
                                           "slopes", "steps",   "combined", "extremes"};

class SuiteBuilder {
 public:
  explicit SuiteBuilder(const Scope& scope) : scope_(scope), budget_(scope) {}

  Suite build() && {
    if (scope_.subject.attends)
      design_trials(scope_, [&](const char* group, const Trial& trial, Essential essential) {
        offer(group, trial, essential);
      });
    if (!scope_.quick()) add_models();
    // Scripts take their plain variants before the combinations use up the rest.
    if (scope_.subject.runs_cache_scripts) design_scripts(scope_, budget_);
    Combined combined = combine(scope_, budget_);
    if (scope_.subject.attends) {
      for (const Trial& trial : combined.trials) add_combination(trial);
      if (!scope_.quick()) add_shapes();
      add_random_problems();
      add_slopes();
    }
    if (scope_.subject.merges) {
      for (const MergeTrial& trial : design_merges(scope_)) groups_["merge"].emplace_back(trial);
    }
    if (scope_.subject.runs_cache_scripts) {
      for (Script& script : design_scripts(scope_, budget_))
        groups_["steps"].emplace_back(std::move(script));
    }

    Suite suite;
    if (scope_.subject.attends) suite.left_out = std::move(combined.left_out);
    for (const std::string& group : group_names) {
      int64_t number = 0;
      for (auto& test : groups_[group]) suite.entries.push_back({group, ++number, std::move(test)});
      if (number == 0 && cut_groups_.contains(group)) suite.lost_groups.push_back(group);
    }
    return suite;
  }

 private:
  bool is_affordable(const Trial& trial, Essential essential) const {
    // What a request costs to call is time alone, and no memory.
    const double calls = 0.1 * static_cast<double>(trial.sequences.size());
    if (essential == Essential::yes) return budget_.cost(trial) - 1.5 * calls <= 4 * budget_.most;
    return essential == Essential::sparse || budget_.cost(trial) <= budget_.most;
  }

  void offer(const char* group, Trial designed, Essential essential = Essential::no) {
    if (designed.longest_kv_len() > scope_.subject.max_len) {
      designed.sequences = {{1, 1}};
      if (scope_.fit(designed)) cut_groups_.insert(group);
      return;
    }
    const std::optional<Trial> trial = scope_.fit(std::move(designed));
    if (!trial || !is_affordable(*trial, essential) || !budget_.admit(*trial)) return;
    // Pins make some trials the same.
    const std::string text = fmt::format("{} {} {}", describe(*trial), describe(trial->run),
                                         static_cast<int>(trial->twin));
    if (seen_.insert(text).second) groups_[group].emplace_back(*trial);
  }

  Trial reseeded(Trial trial) {
    const Trial fresh = scope_.base(turn_++);
    trial.seed = fresh.seed;
    trial.run.cache.seed = fresh.run.cache.seed;
    return trial;
  }

  void add_models() {
    for (const Trial& trial : design_models(scope_)) {
      if (scope_.subject.attends) {
        offer("models", reseeded(as_probe_by_row(trial)));
        offer("models", reseeded(trial));
      } else if (const std::optional<Trial> fitted = scope_.fit(trial)) {
        budget_.admit(*fitted);
      }
    }
  }

  /// As a probe, with real scores, and with its own kind of data. Only the first of them that fits
  /// is called twice, so that the results of a first call are judged too.
  void add_combination(const Trial& row) {
    const char* const group = "combined";
    const size_t before = groups_[group].size();
    std::vector<Trial> forms{as_probe_by_row(row), with_data(row, Scores::focused, Values::mixed),
                             row};
    // At a large size, data that is a probe or focused itself stands for that form.
    const bool is_large = budget_.cost(row) > 3 * budget_.usual;
    if (is_large && row.values == Values::probe) forms.erase(forms.begin());
    if (is_large && row.values == Values::huge) forms.erase(forms.begin() + 1);
    for (Trial& trial : forms) {
      trial.run.contract.attends_twice &= groups_[group].size() == before;
      offer(group, reseeded(trial), Essential::yes);
    }
  }

  /// Each with real scores, and as a probe unless it is costly. Some cheap ones also get a sink
  /// key.
  void add_shapes() {
    TraitCoverage coverage(scope_);
    for (const auto& [group, tests] : groups_) {
      for (const auto& test : tests) {
        const auto& trial = std::get<Trial>(test);
        if (trial.scores == Scores::focused) coverage.add(coverage.of(trial));
      }
    }
    std::vector<Trial> shapes = design_shapes(scope_, budget_, coverage);
    for (size_t index = 0; index < shapes.size(); ++index) {
      const Trial& trial = shapes[index];
      offer("shapes", reseeded(trial));
      if (index % 4 == 0 && budget_.cost(trial) <= budget_.usual / 2)
        offer("shapes", reseeded(with_data(trial, Scores::sink_key, Values::steady)));
      if (budget_.cost(trial) > budget_.most_for_a_probe) continue;
      // With ALiBi, a probe is exact only under slopes of 0.
      const bool has_slopes = trial.has_standard_term();
      offer(has_slopes ? "slopes" : "shapes",
            reseeded(as_probe_by_row(has_slopes ? with_slopes(trial, Slopes::zero) : trial)));
    }
    if (!scope_.subject.paged) return;
    for (const Trial& trial : design_offsets(scope_, budget_, shapes)) {
      offer("offsets", reseeded(trial), Essential::sparse);
      offer("offsets", reseeded(as_probe_by_row(trial)), Essential::sparse);
    }
  }

  void add_random_problems() {
    const std::vector<Trial> variants = budget_.variants();
    const int64_t count = scope_.quick() || variants.empty() ? 0 : scope_.thorough() ? 2000 : 100;
    for (int64_t index = 0; index < count; ++index) {
      const Trial* source = scope_.thorough() ? nullptr : &variants[index % std::ssize(variants)];
      const std::optional<Trial> trial = random_trial(scope_, index, source);
      if (trial && (scope_.thorough() || budget_.cost(*trial) <= 2 * budget_.usual))
        groups_["random"].emplace_back(*trial);
    }
  }

  /// Code that computes the usual slopes for itself passes every other group. Slopes of 0 also make
  /// a probe exact on ALiBi's path, and leave room there for large scores.
  void add_slopes() {
    std::vector<Trial> sources;
    for (const char* group : {"options", "long", "combined"}) {
      for (const auto& test : groups_[group]) {
        const auto& trial = std::get<Trial>(test);
        const bool is_plain = trial.scores == Scores::focused && trial.values == Values::mixed;
        if (is_plain && trial.has_standard_term()) sources.push_back(trial);
      }
    }
    // With ALiBi pinned, every case would be here again.
    const size_t stride = 1 + sources.size() / 100;
    for (size_t index = 0; index < sources.size(); index += stride) {
      const Trial level = with_slopes(sources[index], Slopes::zero);
      if (budget_.cost(level) <= budget_.most / 3) offer("slopes", as_probe_by_row(level));
      if (budget_.cost(level) > budget_.usual) continue;
      offer("slopes", with_slopes(level, Slopes::steep));
      offer("slopes", level);
    }
  }

  const Scope& scope_;
  Budget budget_;
  int64_t turn_ = 1 << 20;
  std::map<std::string, std::vector<decltype(SuiteEntry::test)>> groups_;
  std::set<std::string> seen_, cut_groups_;
};

}  // namespace

Suite make_suite(const Scope& scope) {
  validate(scope);
  return SuiteBuilder(scope).build();
}

std::shared_ptr<const Suite> shared_suite(Scope scope) {
  thread_local std::optional<Scope> last_scope;
  thread_local std::shared_ptr<const Suite> last_suite;
  validate(scope);
  scope.subject.name.clear();
  if (scope != last_scope) {
    last_suite = std::make_shared<Suite>(make_suite(scope));
    last_scope = std::move(scope);
  }
  return last_suite;
}

std::vector<SuiteEntry> select_entries(std::vector<SuiteEntry> suite,
                                       const std::vector<std::string>& only) {
  const std::set<std::string> wanted(only.begin(), only.end());
  std::set<std::string> known(group_names.begin(), group_names.end());
  std::erase_if(suite, [&](const SuiteEntry& entry) {
    const std::string name = entry.name();
    known.insert(name);
    return !only.empty() && !wanted.contains(entry.group) && !wanted.contains(name);
  });
  for (const std::string& name : only) {
    if (!known.contains(name)) {
      throw BadInput("this suite has no group or case '{}'; the groups are {}", name,
                     join(group_names, ", "));
    }
  }
  return suite;
}

}  // namespace attnlab::conformance
