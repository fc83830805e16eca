#include "reference/conformance/mask_suite.h"

#include <algorithm>
#include <set>

#include "reference/conformance/mask_check.h"
#include "reference/conformance/suite.h"

namespace attnlab::conformance {
namespace {

/// One for each distinct mask that has entries.
std::vector<SuiteEntry> distinct_masks(const Scope& scope) {
  std::vector<SuiteEntry> suite = make_suite(scope);
  std::set<std::string> seen;
  std::erase_if(suite, [&](SuiteEntry& entry) {
    Trial& trial = std::get<Trial>(entry.test);
    trial = {.layer = {.spec = trial.layer.spec}, .sequences = trial.sequences};
    trial.layer.spec.scale.reset();
    return trial.sequences[0].kv_len == 0 || !seen.insert(describe(trial)).second;
  });
  return suite;
}

CheckResult judge_entry(const BuildMask& build, const SuiteEntry& entry,
                        std::optional<bool> true_is_visible) {
  const auto& trial = std::get<Trial>(entry.test);
  const Lengths& lengths = trial.sequences[0];
  CheckResult result;
  result.judgement = catching([&] {
    result = judge_mask(to_mask_dump(build(trial.layer, lengths)),
                        {trial.layer.spec, lengths.q_offset, true_is_visible});
    return result.judgement;
  });
  result.group = entry.group;
  result.name = entry.name();
  const std::string options = describe_options(trial.layer);
  result.description = describe_lengths(trial.sequences) + options;
  if (!result.diagnosis) result.diagnosis = {result.judgement.message};
  result.diagnosis->details += "case: " + result.description + "\n";
  return result;
}

/// True is visible unless the other polarity passes more of the first masks.
bool likelier_polarity(const BuildMask& build, std::span<const SuiteEntry> suite) {
  const auto passes = [&](bool polarity) {
    return std::ranges::count_if(
        suite.first(std::min<size_t>(suite.size(), 12)), [&](const SuiteEntry& entry) {
          return judge_entry(build, entry, polarity).judgement.verdict == Verdict::pass;
        });
  };
  return passes(true) >= passes(false);
}

/// Small masks fit several misreadings, so the best witness is the first that fits just one.
void keep_best_diagnosis(Report& report) {
  const auto fails = [](const CheckResult& result) { return result.judgement.fails(false); };
  auto best = std::ranges::find_if(report.results, [&](const CheckResult& result) {
    const std::string faults = result.diagnosis.value_or(Diagnosis{}).kind;
    return fails(result) && !faults.empty() && faults.find(", or ") == std::string::npos;
  });
  if (best == report.results.end()) best = std::ranges::find_if(report.results, fails);
  for (auto result = report.results.begin(); result != report.results.end(); ++result) {
    if (result != best) result->diagnosis.reset();
  }
}

}  // namespace

Report check_mask_builder(const BuildMask& build, const CheckOptions& options,
                          std::optional<bool> true_is_visible) {
  const std::vector<SuiteEntry> suite = distinct_masks(options.scope);
  const bool polarity = true_is_visible ? *true_is_visible : likelier_polarity(build, suite);
  Report report{.subject = options.scope.subject.name};
  for (const SuiteEntry& entry : suite) {
    if (options.on_progress) options.on_progress(std::ssize(report.results), std::ssize(suite));
    report.results.push_back(judge_entry(build, entry, polarity));
  }
  keep_best_diagnosis(report);
  report.notes.push_back(
      fmt::format("in a boolean mask, true was taken to mean {}", polarity ? "visible" : "hidden"));
  return report;
}

}  // namespace attnlab::conformance
