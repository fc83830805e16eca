#include "bench/gate/timing_summary.h"

#include <algorithm>

#include "bench/sweep/summary.h"
#include "core/formats/csv.h"

namespace attnlab {
namespace {

/// The kernels' means, as rows of their own, before the others.
std::vector<GatedRow> with_means(const TimingGateResult& result) {
  std::vector<GatedRow> rows;
  for (const auto& [kernel, timing] : result.kernels) {
    const auto member = std::ranges::find_if(result.rows, [&name = kernel](const GatedRow& gated) {
      return gated.timing && cell(gated.row, "kernel") == name;
    });
    rows.push_back({{{"kernel", kernel}, {"phase", "mean"}},
                    member->baseline_kernel,
                    timing,
                    std::string(name_of(timing.verdict))});
  }
  rows.insert(rows.end(), result.rows.begin(), result.rows.end());
  return rows;
}

bool is_failure(const GatedRow& gated) {
  return gated.verdict == "regressed" || gated.verdict == "wrong" ||
         gated.verdict == "newly skipped";
}

std::string microseconds(double seconds) { return fmt::format("{:.1f}", seconds * 1e6); }

}  // namespace

GateOutcome summarise_timing(const TimingGateResult& result, const PairedOptions& options) {
  const std::vector<GatedRow> rows = with_means(result);
  std::vector<std::string> labels = distinguishing_labels(
      result.rows.size(), [&](size_t index, const std::string& axis) -> auto& {
        return cell(result.rows[index].row, axis);
      });
  labels.insert(labels.begin(), result.kernels.size(), "all prefill and decode");

  GateOutcome outcome;
  std::map<std::string, int64_t> counts;
  Table timed{{"verdict", "kernel", "phase", "point", "old us", "new us", "change", "95% interval",
               "pairs"}};
  Table untimed{{"verdict", "kernel", "phase", "point", "reason"}};
  // Failures go first, so that a table that is cut short still has them.
  for (const bool failures : {true, false}) {
    for (size_t index = 0; index < rows.size(); ++index) {
      const GatedRow& gated = rows[index];
      if (is_failure(gated) != failures) continue;
      ++counts[gated.verdict];
      outcome.failures += failures ? 1 : 0;
      std::string kernel = cell(gated.row, "kernel");
      if (!gated.baseline_kernel.empty() && gated.baseline_kernel != kernel) {
        kernel += " against " + gated.baseline_kernel;
      }
      if (const auto& timing = gated.timing) {
        ++outcome.judged;
        timed.push_back(
            {gated.verdict, kernel, cell(gated.row, "phase"), labels[index],
             microseconds(timing->times.baseline), microseconds(timing->times.candidate),
             format_change(timing->ratio),
             format_change(timing->interval.low) + " to " + format_change(timing->interval.high),
             to_text(timing->pairs)});
      } else {
        untimed.push_back(
            {gated.verdict, kernel, cell(gated.row, "phase"), labels[index], gated.reason});
      }
    }
  }
  outcome.skipped = counts["skipped"];
  outcome.inconclusive = counts["inconclusive"];

  Document& document = outcome.document;
  document.title =
      fmt::format("Timing gate: {}", outcome.failures > 0 ? counted(outcome.failures, "failure")
                                     : outcome.judged > 0 ? "passed"
                                                          : "nothing to time");
  document.add(fmt::format("Times of {} against the baseline {}, on {}:", result.candidate_name,
                           result.baseline_name, cell(result.rows[0].row, "hardware")),
               timed);
  document.add("Not timed:", untimed);
  document.add(
      fmt::format("{} regressed, {} wrong, {} improved, {} within margin, {} inconclusive, {} "
                  "skipped. The margin is {:g}% for a row and {:g}% for a mean.",
                  counts["regressed"], counts["wrong"], counts["improved"], counts["within margin"],
                  outcome.inconclusive, outcome.skipped + counts["newly skipped"],
                  100 * options.margin, 50 * options.margin));
  return outcome;
}

std::string format_timing_csv(const TimingGateResult& result) {
  CsvRecord columns = names_of(axes());
  columns.insert(columns.begin(), "phase");
  columns.insert(columns.end(),
                 {"verdict", "ratio", "ratio_low", "ratio_high", "pairs", "baseline_us", "time_us",
                  "baseline_kernel", "hardware", "reason"});
  std::string text = format_csv(columns);
  for (GatedRow& gated : with_means(result)) {
    Row& row = gated.row;
    row["verdict"] = gated.verdict;
    row["reason"] = gated.reason;
    row["baseline_kernel"] = gated.baseline_kernel;
    if (const auto& timing = gated.timing) {
      row["ratio"] = fmt::format("{:.4f}", timing->ratio);
      row["ratio_low"] = fmt::format("{:.4f}", timing->interval.low);
      row["ratio_high"] = fmt::format("{:.4f}", timing->interval.high);
      row["pairs"] = to_text(timing->pairs);
      row["baseline_us"] = microseconds(timing->times.baseline);
      row["time_us"] = microseconds(timing->times.candidate);
    }
    text += format_row(row, columns);
  }
  return text;
}

}  // namespace attnlab
