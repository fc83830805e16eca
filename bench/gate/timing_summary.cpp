// What the timing gate tells people and programs.
#include <algorithm>

#include "bench/gate/timing_gate.h"

namespace attnlab {
namespace {

/// The kernels' means, as rows of their own, before the others.
std::vector<GatedRow> with_means(const TimingGateResult& result) {
  std::vector<GatedRow> rows;
  for (const auto& [kernel, timing] : result.kernels) {
    const auto member = std::ranges::find_if(result.rows, [&name = kernel](const GatedRow& gated) {
      return gated.timing && gated.row[column::kernel] == name;
    });
    Row mean;
    mean.set(column::kernel, kernel);
    mean.set_cell(column::phase.name, "mean");
    rows.push_back({mean, member->baseline_kernel, timing, std::string(name_of(timing.verdict))});
  }
  rows.insert(rows.end(), result.rows.begin(), result.rows.end());
  return rows;
}

bool is_failure(const GatedRow& gated) {
  return gated.verdict == "regressed" || gated.verdict == "wrong" ||
         gated.verdict == "newly skipped";
}

Row verdict_row(const GatedRow& gated) {
  Row row = gated.row;
  row.set(column::verdict, gated.verdict);
  row.set(column::reason, gated.reason);
  row.set(column::baseline_kernel, gated.baseline_kernel);
  if (const auto& timing = gated.timing) {
    row.set(column::ratio, timing->ratio);
    row.set(column::ratio_low, timing->interval.low);
    row.set(column::ratio_high, timing->interval.high);
    row.set(column::pairs, timing->pairs);
    row.set(column::baseline_us, timing->times.baseline * 1e6);
    row.set(column::candidate_us, timing->times.candidate * 1e6);
  }
  return row;
}

}  // namespace

GateOutcome summarise_timing(const TimingGateResult& result, const PairedOptions& options) {
  const std::vector<GatedRow> rows = with_means(result);
  std::vector<const Row*> points;
  for (const GatedRow& gated : result.rows) points.push_back(&gated.row);
  std::vector<std::string> labels = distinguishing_labels(points);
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
      const Row row = verdict_row(gated);
      std::string kernel = row[column::kernel];
      if (!gated.baseline_kernel.empty() && gated.baseline_kernel != kernel) {
        kernel += " against " + gated.baseline_kernel;
      }
      if (const auto& timing = gated.timing) {
        ++outcome.judged;
        timed.push_back(
            {gated.verdict, kernel, row.text(column::phase), labels[index],
             row.text(column::baseline_us), row.text(column::candidate_us),
             format_change(timing->ratio),
             format_change(timing->interval.low) + " to " + format_change(timing->interval.high),
             row.text(column::pairs)});
      } else {
        untimed.push_back(
            {gated.verdict, kernel, row.text(column::phase), labels[index], gated.reason});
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
                           result.baseline_name, result.rows[0].row[column::hardware]),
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
  std::vector<Row> rows;
  for (const GatedRow& gated : with_means(result)) rows.push_back(verdict_row(gated));
  return format_rows(rows, names_of(columns_of(of_gate)));
}

}  // namespace attnlab
