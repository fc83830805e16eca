#include "reference/conformance/suite.h"

#include <map>
#include <set>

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
    design_trials(scope, [&](const char* group, Trial designed) {
      const std::optional<Trial> trial = scope.fit(std::move(designed));
      if (trial && seen.emplace(describe(*trial) + describe(trial->run), trial->twin).second) {
        add(group, *trial);
      }
    });
    for (int64_t index = 0; index < (scope.thorough() ? 2000 : 60); ++index) {
      if (const std::optional<Trial> trial = random_trial(scope, index)) add("random", *trial);
    }
  }
  if (scope.subject.merges) {
    for (const MergeTrial& trial : design_merges(scope)) add("merge", trial);
  }
  if (scope.subject.plays) {
    for (const Script& script : design_scripts(scope)) add("steps", script);
  }
  return suite;
}

}  // namespace attnlab::conformance
