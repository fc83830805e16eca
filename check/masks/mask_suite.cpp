#include "check/masks/masks.h"

#include <algorithm>
#include <set>

#include "check/suite/suite.h"

namespace attnlab::conformance {
namespace {

constexpr int64_t most_entries = 1 << 21;

/// One for each distinct mask that has entries, and not too many.
std::vector<SuiteEntry> distinct_masks(std::vector<SuiteEntry> suite) {
  std::set<std::string> seen;
  std::erase_if(suite, [&](SuiteEntry& entry) {
    Trial& trial = std::get<Trial>(entry.test);
    trial = {.layer = {.spec = trial.layer.spec}, .sequences = trial.sequences};
    trial.layer.spec.scale.reset();
    const Lengths& lengths = trial.sequences[0];
    return lengths.kv_len == 0 || lengths.q_len * lengths.kv_len > most_entries ||
           !seen.insert(describe(trial)).second;
  });
  return suite;
}

/// All the masks of one function must have the same form.
enum class MaskForm { true_is_visible, true_is_hidden, additive };

CheckResult judge_entry(const BuildMask& build, const SuiteEntry& entry, MaskForm form) {
  const auto& trial = std::get<Trial>(entry.test);
  const Lengths& lengths = trial.sequences[0];
  CheckResult result;
  result.judgement = catching([&] {
    MaskDump dump = to_mask_dump(build(trial.layer, lengths));
    // An additive mask that hides nothing is all zeros, and would be taken for a boolean one.
    if (form == MaskForm::additive && std::ranges::count(dump.flagged, true) == 0)
      dump.additive = true;
    result =
        judge_mask(dump, {trial.layer.spec, lengths.q_offset, form == MaskForm::true_is_visible});
    return result.judgement;
  });
  result.group = entry.group;
  result.name = entry.name();
  const std::string options = describe_options(trial.layer);
  result.description = describe_lengths(trial.sequences) + options;
  if (!result.diagnosis) result.diagnosis = {result.judgement.message};
  result.diagnosis->details += result.judgement.traceback + "case: " + result.description + "\n";
  return result;
}

/// Guesses the form from the first masks. True is visible unless the opposite passes more of them.
MaskForm form_of(const BuildMask& build, std::span<const SuiteEntry> suite,
                 std::optional<bool> true_is_visible) {
  bool additive = false;
  const BuildMask watched = [&](const Layer& layer, const Lengths& lengths) {
    Tensor mask = build(layer, lengths);
    additive = additive || to_mask_dump(mask).additive;
    return mask;
  };
  const auto passes = [&](MaskForm form) {
    return std::ranges::count_if(
        suite.first(std::min<size_t>(suite.size(), 12)), [&](const SuiteEntry& entry) {
          return judge_entry(watched, entry, form).judgement.verdict == Verdict::pass;
        });
  };
  const bool likelier = passes(MaskForm::true_is_visible) >= passes(MaskForm::true_is_hidden);
  if (additive) return MaskForm::additive;
  return true_is_visible.value_or(likelier) ? MaskForm::true_is_visible : MaskForm::true_is_hidden;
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
  if (options.fuzz_seconds)
    throw BadInput("a check of masks cannot fuzz: use the level 'thorough'");
  Suite suite = *shared_suite(options.scope);
  const std::vector<SuiteEntry> all = distinct_masks(suite.entries);
  // Chosen first, so that a case's twin in another group does not take its place.
  suite.entries = distinct_masks(select_entries(suite.entries, options.only));
  suite.left_out.clear();
  suite.unselected = std::ssize(all) - std::ssize(suite.entries);
  CheckOptions on_all = options;
  on_all.only.clear();
  std::optional<MaskForm> form;
  Report report = check_entries(suite, on_all, [&](const SuiteEntry& entry, CheckResult& result) {
    if (!form) form = form_of(build, all, true_is_visible);
    result = judge_entry(build, entry, *form);
  });
  keep_best_diagnosis(report);
  if (form && form != MaskForm::additive) {
    report.notes.push_back(fmt::format("true was taken to mean {}",
                                       form == MaskForm::true_is_visible ? "visible" : "hidden"));
  }
  return report;
}

}  // namespace attnlab::conformance
