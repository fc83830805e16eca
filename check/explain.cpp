#include "check/explain.h"

#include <algorithm>
#include <set>

namespace attnlab::conformance {
namespace {

constexpr int most_diagnoses = 5;

void put_worst_first(std::vector<FailedEntry>& failed, const Report& report) {
  std::ranges::stable_sort(failed, std::greater{}, [&](const FailedEntry& each) {
    const Judgement& judgement = report.results[each.result].judgement;
    return std::pair(judgement.verdict, judgement.severity());
  });
}

Diagnosis as_it_is(const CheckResult& result) {
  return {result.judgement.message,
          result.judgement.traceback + "case: " + result.description + "\n", result.group};
}

}  // namespace

void explain(Subject& subject, const Scope& scope, std::vector<FailedEntry> failed, double seconds,
             Report& report) {
  const Deadline whole(seconds);
  // A fault of attend fails the scripts too.
  const auto is_trial = [](const FailedEntry& each) {
    return std::holds_alternative<Trial>(each.entry.test);
  };
  if (std::ranges::any_of(failed, is_trial))
    std::erase_if(failed, [](const FailedEntry& each) {
      return std::holds_alternative<Script>(each.entry.test);
    });
  put_worst_first(failed, report);

  std::set<std::tuple<std::string, Verdict, Severity>> tried;
  std::set<std::string> kinds;
  for (const auto& [index, entry] : failed) {
    CheckResult& result = report.results[index];
    const Judgement& failure = result.judgement;
    if (kinds.size() == most_diagnoses || (whole.passed() && !kinds.empty())) break;
    if (!tried.emplace(entry.group, failure.verdict, failure.severity()).second) continue;
    const Deadline deadline((seconds - whole.elapsed()) / 2);
    Diagnosis diagnosis = as_it_is(result);
    if (const auto* trial = std::get_if<Trial>(&entry.test))
      diagnosis = diagnose(subject, scope, *trial, failure, deadline);
    if (const auto* script = std::get_if<Script>(&entry.test))
      diagnosis = diagnose(subject, *script, failure, deadline);
    if (!kinds.insert(diagnosis.kind).second) continue;
    result.rank = static_cast<int>(kinds.size());
    result.diagnosis = std::move(diagnosis);
  }
}

void show_worst_if_unexplained(std::vector<FailedEntry> failed, Report& report) {
  const auto is_explained = [](const CheckResult& result) { return result.diagnosis.has_value(); };
  if (failed.empty() || std::ranges::any_of(report.results, is_explained)) return;
  put_worst_first(failed, report);
  CheckResult& worst = report.results[failed[0].result];
  worst.diagnosis = as_it_is(worst);
}

}  // namespace attnlab::conformance
