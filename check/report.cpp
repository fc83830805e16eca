#include "check/report.h"

#include <algorithm>

#include "core/support/text.h"

namespace attnlab::conformance {
namespace {

constexpr std::array all_verdicts{Verdict::pass, Verdict::imprecise, Verdict::wrong,
                                  Verdict::skipped};

std::string group_table(const Report& report) {
  Table table{{"group", "pass", "imprecise", "wrong", "skipped", "error/bound"}};
  for (auto first = report.results.begin(); first != report.results.end();) {
    const auto end = std::find_if(first, report.results.end(), [&](const CheckResult& result) {
      return result.group != first->group;
    });
    std::vector<std::string>& row = table.emplace_back(1, first->group);
    for (const Verdict verdict : all_verdicts) {
      const auto count = std::count_if(first, end, [&](const CheckResult& result) {
        return result.judgement.verdict == verdict;
      });
      row.push_back(count == 0 ? "-" : std::to_string(count));
    }
    double ratio = 0;
    for (; first != end; ++first) ratio = std::max(ratio, first->judgement.error_ratio);
    row.push_back(ratio > 1e6 ? "over 1e6" : fmt::format("{:.3g}", ratio));
  }
  return format_table(table);
}

std::string finding(const CheckResult& result) {
  const Diagnosis diagnosis =
      result.diagnosis.value_or(Diagnosis{result.judgement.message, result.description + "\n"});
  std::string text = fmt::format(
      "{} {}: {}\n", result.judgement.undecided ? "undecided" : name_of(result.judgement.verdict),
      one_line(result.name), one_line(diagnosis.summary));
  for (std::string_view rest = diagnosis.details; !rest.empty();
       rest.remove_prefix(rest.find('\n') + 1)) {
    text += "    " + one_line(rest.substr(0, rest.find('\n'))) + "\n";
  }
  if (!result.replay.empty()) text += "    replay: " + one_line(result.replay) + "\n";
  return text;
}

std::string outcome_of(const Report& report) {
  const bool undecided = std::ranges::any_of(
      report.results, [](const CheckResult& result) { return result.judgement.undecided; });
  if (report.failures() > 0) return "FAILED";
  if (report.interrupted) return "interrupted";
  if (report.ran_out_of_memory()) return "undecided, because memory ran out";
  if (report.checked() == 0)
    return undecided ? "undecided, because this data cannot tell" : "nothing was checked";
  if (report.failed()) return "FAILED, because it is incomplete";
  if (!report.complete()) return "incomplete, though nothing failed";
  return report.gaps.empty() ? "ok" : "ok, but for the gaps that are allowed";
}

std::string last_line(const Report& report) {
  std::vector<std::string> counts;
  for (const Verdict verdict : all_verdicts) {
    if (report.count(verdict) > 0)
      counts.push_back(fmt::format("{} {}", report.count(verdict), name_of(verdict)));
  }
  if (counts.empty()) counts.emplace_back("no case");
  if (!report.gaps.empty() && report.failures() == 0)
    counts.push_back(counted(std::ssize(report.gaps), "gap"));
  return fmt::format("{}: {} ({})\n", one_line(report.subject), outcome_of(report),
                     join(counts, ", "));
}

}  // namespace

void Report::apply(const FailurePolicy& given) {
  policy = given;
  for (Gap& gap : gaps) {
    gap.allowed = std::ranges::any_of(
        policy.allowed_gaps, [&](const std::string& name) { return gap.answers_to(name); });
  }
}

bool Report::complete() const { return std::ranges::all_of(gaps, &Gap::allowed); }

bool Report::failed() const {
  return failures() > 0 || (policy.on_skipped && count(Verdict::skipped) > 0) ||
         (policy.on_incomplete && !complete());
}

int64_t Report::count(Verdict verdict) const {
  return std::ranges::count(results, verdict,
                            [](const CheckResult& result) { return result.judgement.verdict; });
}

bool Report::ran_out_of_memory() const {
  return std::ranges::any_of(
      results, [](const CheckResult& result) { return result.judgement.message == out_of_memory; });
}

int64_t Report::failures() const {
  return count(Verdict::wrong) + (strict ? count(Verdict::imprecise) : 0);
}

std::string format_text(const Report& report) {
  std::string text = report.results.size() > 1 ? group_table(report) + "\n" : "";
  std::vector<const CheckResult*> shown;
  for (const CheckResult& result : report.results) {
    if (result.diagnosis) shown.push_back(&result);
  }
  std::ranges::stable_sort(shown, {}, &CheckResult::rank);
  // Where nothing failed, the first imprecise result stands for the others.
  const auto imprecise =
      std::ranges::find(report.results, Verdict::imprecise,
                        [](const CheckResult& result) { return result.judgement.verdict; });
  if (report.failures() == 0 && imprecise != report.results.end() && !imprecise->diagnosis)
    shown.push_back(&*imprecise);
  for (const CheckResult* result : shown) text += finding(*result) + "\n";
  for (const Gap& gap : report.gaps)
    text += fmt::format("{} {}: {}\n", gap.allowed ? "allowed gap" : "gap", gap.name,
                        one_line(gap.reason));
  for (const std::string& name : report.policy.allowed_gaps) {
    const auto is_it = [&](const Gap& gap) { return gap.answers_to(name); };
    if (!report.complete() && std::ranges::none_of(report.gaps, is_it))
      text += fmt::format("'{}' is allowed, but this check has no such gap\n", one_line(name));
  }
  for (const std::string& note : report.notes) text += one_line(note) + "\n";
  return text + last_line(report);
}

}  // namespace attnlab::conformance
