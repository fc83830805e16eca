#include "check/report.h"

#include <algorithm>
#include <map>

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
  std::string text = fmt::format("{} {}: {}\n", name_of(result.judgement.verdict),
                                 one_line(result.name), one_line(diagnosis.summary));
  for (std::string_view rest = diagnosis.details; !rest.empty();
       rest.remove_prefix(rest.find('\n') + 1)) {
    text += "    " + one_line(rest.substr(0, rest.find('\n'))) + "\n";
  }
  if (!result.replay.empty()) text += "    replay: " + one_line(result.replay) + "\n";
  return text;
}

std::string skip_reasons(const Report& report) {
  constexpr size_t most = 5;
  std::map<std::string, int64_t> counts;
  for (const CheckResult& result : report.results) {
    if (result.judgement.verdict == Verdict::skipped) ++counts[result.judgement.message];
  }
  std::vector<std::pair<std::string, int64_t>> reasons(counts.begin(), counts.end());
  std::ranges::stable_sort(reasons, std::greater{}, &std::pair<std::string, int64_t>::second);
  std::string text;
  for (const auto& [reason, count] : std::span(reasons).first(std::min(most, reasons.size()))) {
    text += fmt::format("skipped {}: {}\n", count, one_line(reason));
  }
  if (reasons.size() > most)
    text +=
        fmt::format("skipped others, for {}\n", counted(std::ssize(reasons) - most, "more reason"));
  return text;
}

std::string last_line(const Report& report) {
  std::vector<std::string> counts;
  for (const Verdict verdict : all_verdicts) {
    if (report.count(verdict) > 0)
      counts.push_back(fmt::format("{} {}", report.count(verdict), name_of(verdict)));
  }
  const char* verdict = report.ok()                  ? "ok"
                        : report.failures() > 0      ? "FAILED"
                        : report.ran_out_of_memory() ? "undecided, because memory ran out"
                                                     : "nothing was checked";
  return fmt::format("{}: {} ({})\n", one_line(report.subject), verdict,
                     counts.empty() ? "no case" : join(counts, ", "));
}

}  // namespace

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
  // Where nothing is diagnosed, the first imprecise result stands for the others.
  bool show_imprecise = report.failures() == 0;
  for (const CheckResult& result : report.results) {
    const bool imprecise = result.judgement.verdict == Verdict::imprecise;
    if (result.diagnosis || (imprecise && show_imprecise)) text += finding(result) + "\n";
    if (imprecise) show_imprecise = false;
  }
  text += skip_reasons(report);
  for (const std::string& note : report.notes) text += one_line(note) + "\n";
  return text + last_line(report);
}

}  // namespace attnlab::conformance
