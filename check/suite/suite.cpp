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
const std::vector<std::string> group_names{
    "window", "options",    "positions", "batches",  "caches",  "values",
    "edges",  "invariance", "merge",     "offsets",  "shapes",  "random",
    "slopes", "steps",      "long",      "combined", "extremes"};

class SuiteBuilder {
 public:
  explicit SuiteBuilder(const Scope& scope) : scope_(scope), budget_(scope) {}

  Suite build() && {
    if (scope_.subject.attends)
      design_trials(scope_, [&](const char* group, const Trial& trial, Essential essential) {
        offer(group, trial, essential);
      });
    if (scope_.subject.attends && !scope_.quick()) add_option_pairs();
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

    Suite suite{.too_costly = std::move(combined.too_costly),
                .past_the_variants = std::move(combined.past_the_variants)};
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

  /// Kernels often have a path of their own for attention with no window, which pairs of options
  /// need not have reached. A subject with many options has no variants to spare for this.
  void add_option_pairs() {
    std::vector<Factor> options = make_factors(scope_);
    std::erase_if(options, [&](const Factor& factor) {
      if (factor.kind != Factor::Kind::option) return true;
      Draft draft{scope_.base(0)};
      factor.classes[1].values[0](draft);
      return draft.trial.layer.spec.window.has_value() || draft.trial.features() == 0;
    });
    if (options.size() > 5 && !scope_.thorough()) return;
    for (size_t second = 1; second < options.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        Draft draft{scope_.base(turn_++)};
        for (const size_t each : {first, second}) options[each].classes[1].values[0](draft);
        for (const Lengths lengths : {Lengths{64, 65}, {3, 4200}}) {
          draft.trial.sequences = {lengths};
          offer("options", reseeded(as_probe(draft.trial)));
          offer("options", reseeded(draft.trial));
        }
      }
    }
  }

  /// A variant with nothing of the trial that it came from.
  Trial variant(const Trial& source) {
    Trial trial = scope_.base(turn_++);
    trial.layer = source.layer;
    trial.generated = source.generated;
    trial.per_head = source.per_head;
    trial.run.cache.page_size = source.run.cache.page_size;
    return trial;
  }

  /// Each variant on its ladder, with the kinds of data in turns.
  void add_shapes() {
    for (const Trial& source : std::vector(budget_.variants())) {
      size_t rung = 0;
      for (const Lengths& lengths : ladder_for(variant(source), scope_, budget_)) {
        Trial trial = variant(source);
        trial.sequences = {lengths};
        offer("shapes", trial);
        if (rung == 1) offer("shapes", with_data(trial, Scores::sink_key, Values::steady));
        if (rung == 3) offer("shapes", with_data(trial, Scores::late_spike, Values::mixed));
        // With ALiBi, a probe is exact only under slopes of 0.
        trial.unusual_values = trial.has_standard_term();
        offer(trial.unusual_values ? "slopes" : "shapes", as_probe_by_row(trial));
        ++rung;
      }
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
  /// a probe exact on ALiBi's path.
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
      Trial& trial = sources[index];
      trial.unusual_values = true;
      if (budget_.cost(trial) <= budget_.usual) offer("slopes", trial);
      if (budget_.cost(trial) <= budget_.most / 3) offer("slopes", as_probe_by_row(trial));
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
