#include "check/suite/suite.h"

#include <algorithm>

#include <map>
#include <set>

#include "core/support/text.h"

namespace attnlab::conformance {

std::vector<SuiteEntry> make_suite(const Scope& scope) {
  validate(scope);
  std::vector<SuiteEntry> suite;
  std::map<std::string, int64_t> counts;
  const auto add = [&](const char* group, auto test) {
    suite.push_back({group, ++counts[group], std::move(test)});
  };

  if (scope.subject.attends) {
    std::set<std::pair<std::string, Twin>> seen;  // pins make some trials the same
    std::vector<Trial> with_slopes;
    const auto add_trial = [&](const char* group, Trial designed) {
      const std::optional<Trial> trial = scope.fit(std::move(designed));
      if (trial && seen.emplace(describe(*trial) + describe(trial->run), trial->twin).second) {
        add(group, *trial);
      }
    };
    design_trials(scope, [&](const char* group, const Trial& designed) {
      add_trial(group, designed);
      if (designed.has_standard_term()) with_slopes.push_back(designed);
    });
    for (int64_t index = 0; index < (scope.thorough() ? 2000 : 60); ++index) {
      const std::optional<Trial> trial = random_trial(scope, index);
      if (trial) add("random", *trial);
      if (trial && trial->has_standard_term()) with_slopes.push_back(*trial);
    }
    // Code that computes the usual slopes for itself passes every other group.
    for (Trial& trial : with_slopes) {
      trial.unusual_values = true;
      if (scope.fit(trial).value_or(Trial{}).has_standard_term()) add_trial("slopes", trial);
    }
  }
  if (scope.subject.merges) {
    for (const MergeTrial& trial : design_merges(scope)) add("merge", trial);
  }
  if (scope.subject.runs_cache_scripts) {
    for (const Script& script : design_scripts(scope)) add("steps", script);
  }
  return suite;
}

std::vector<SuiteEntry> select_entries(std::vector<SuiteEntry> suite,
                                       const std::vector<std::string>& only) {
  std::vector<std::string> groups;
  for (const SuiteEntry& entry : suite) {
    if (groups.empty() || groups.back() != entry.group) groups.push_back(entry.group);
  }
  const auto is_called = [](const SuiteEntry& entry, const std::string& name) {
    return name == entry.group || name == entry.name();
  };
  for (const std::string& name : only) {
    if (std::ranges::none_of(suite,
                             [&](const SuiteEntry& entry) { return is_called(entry, name); })) {
      throw BadInput("this suite has no group or case '{}'; its groups are {}", name,
                     join(groups, ", "));
    }
  }
  std::erase_if(suite, [&](const SuiteEntry& entry) {
    return !only.empty() && std::ranges::none_of(only, [&](const std::string& name) {
      return is_called(entry, name);
    });
  });
  return suite;
}

}  // namespace attnlab::conformance
