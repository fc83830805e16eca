#include "bench/report/verdict_sections.h"

#include <algorithm>
#include <cmath>

#include "bench/gate/document.h"
#include "bench/sweep/summary.h"
#include "serving/replay/replay_row.h"

namespace attnlab {
namespace {

/// The largest changes of one figure, from the worst to the best.
void add_change_chart(Section& section, std::span<const Rerun> reruns,
                      std::span<const std::string> labels, const std::string& column) {
  constexpr size_t most_bars = 24;
  std::vector<std::pair<double, size_t>> changes;  // log ratio, rerun
  double sum = 0;
  for (size_t index = 0; index < reruns.size(); ++index) {
    const double before = number(reruns[index].before, column);
    const double after = number(reruns[index].after, column);
    if (before > 0 && after > 0) sum += changes.emplace_back(std::log(after / before), index).first;
  }
  const size_t compared = changes.size();
  std::erase_if(changes, [](const auto& change) { return change.first == 0; });
  if (changes.empty()) return;
  std::ranges::sort(changes, std::greater{},
                    [](const auto& change) { return std::abs(change.first); });
  changes.resize(std::min(changes.size(), most_bars));
  std::ranges::sort(changes, std::greater{});

  Chart chart{.kind = ChartKind::bars,
              .title = fmt::format("{}: {} in the geometric mean of {}", column,
                                   format_change(std::exp(sum / static_cast<double>(compared))),
                                   counted(compared, "row")),
              .y = {"% change, new against old"}};
  for (const auto& [change, index] : changes) {
    const Rerun& rerun = reruns[index];
    Series& side =
        change > 0 ? chart.series_named("more", Look::fault) : chart.series_named("less");
    side.dots.push_back(
        {static_cast<double>(chart.bars.size()), 100 * std::expm1(change),
         fmt::format("{}, now {}", cell(rerun.before, column), cell(rerun.after, column))});
    chart.bars.push_back(cell(rerun.after, "phase") + " " + labels[index]);
  }
  section.charts.push_back(std::move(chart));
}

}  // namespace

Section choice_section(std::span<const Row> timed) {
  std::map<std::string, std::vector<Row>> by_hardware;
  for (const Row& row : timed) by_hardware[cell(row, "hardware")].push_back(row);
  Section section{"choose", "What to choose",
                  "The fastest kernel, batch, chunk and cache settings for each workload. A lead "
                  "marked (noise) is less than twice the two rows' noise."};
  for (const auto& [hardware, rows] : by_hardware) {
    Table table = winners(rows);
    if (by_hardware.size() > 1) {
      for (auto& line : table) line.push_back(&line == table.data() ? "hardware" : hardware);
    }
    section.table.insert(section.table.end(), table.begin() + (section.table.empty() ? 0 : 1),
                         table.end());
  }
  if (timed.empty()) section.note = "No row has a time, so there is nothing to choose from.";
  return section;
}

Section failure_section(std::span<const Row> sweeps, std::span<const Row> replays) {
  std::vector<Row> rows(sweeps.begin(), sweeps.end());
  rows.insert(rows.end(), replays.begin(), replays.end());
  std::vector<std::string> labels = labels_without(sweeps);
  std::ranges::move(replay_labels(replays), std::back_inserter(labels));
  const Tally counts = tally(rows);
  Section section{
      "failed", "What failed",
      counts.wrong + counts.skipped == 0
          ? "Nothing: no row is wrong, and none was skipped."
          : fmt::format("{} wrong, and {} skipped.", counted(counts.wrong, "row"), counts.skipped)};
  section.table = {{"status", "kernel", "phase", "point", "reason"}};
  for (const std::string status : {"wrong", "skipped"}) {
    for (size_t index = 0; index < rows.size(); ++index) {
      const Row& row = rows[index];
      if (cell(row, "status") != status) continue;
      section.table.push_back(
          {status, cell(row, "kernel"), cell(row, "phase"), labels[index], cell(row, "reason")});
    }
  }
  return section;
}

Section error_section(std::span<const Row> rows) {
  constexpr double lowest = 1e-4, highest = 1e4;
  Chart chart{ChartKind::dots,
              "largest error of each row",
              {"tokens in a request", true},
              {"error over its bound", true}};
  const std::vector<std::string> labels = labels_without(rows);
  double shortest = HUGE_VAL, longest = 0, worst = 0;
  for (size_t index = 0; index < rows.size(); ++index) {
    const Row& row = rows[index];
    const double length = number(row, "context") + number(row, "prompt") + number(row, "decode");
    const bool is_wrong = cell(row, "status") == "wrong";
    // A right append is exact.
    if (cell(row, "error_ratio").empty() || length == 0 ||
        (cell(row, "phase") == "append" && !is_wrong))
      continue;
    const double ratio = number(row, "error_ratio");
    Series& series = is_wrong
                         ? chart.series_named("wrong", Look::fault)
                         : chart.series_named(fmt::format("{} {} {}", cell(row, "kernel"),
                                                          cell(row, "dtype"), cell(row, "phase")));
    series.dots.push_back({length, std::clamp(ratio, lowest, highest),
                           fmt::format("{} {}", cell(row, "error_ratio"), labels[index])});
    shortest = std::min(shortest, length);
    longest = std::max(longest, length);
    worst = std::max(worst, ratio);
  }
  if (chart.series.empty()) return {};
  chart.series.push_back({"the bound", {{shortest / 1.5, 1}, {longest * 1.5, 1}}, Look::limit});
  return {"error",
          "Error against the bound",
          fmt::format("Rounding alone explains any error up to the line. The worst here is {:.3g} "
                      "of the bound.",
                      worst),
          {},
          {chart}};
}

Section change_section(std::span<const Rerun> reruns) {
  if (reruns.empty()) return {};
  Section section{"changes", "Old against new",
                  fmt::format("The largest changes among {} that more than one file has, from the "
                              "first file to the last. "
                              "Times from separate runs are noisy: 'attnlab gate' gives a verdict.",
                              counted(reruns.size(), "row"))};
  std::vector<Row> newest;
  for (const Rerun& rerun : reruns) newest.push_back(rerun.after);
  const std::vector<std::string> labels = labels_without(newest);
  for (const char* column : {"time_us", "instructions", "sectors_read", "sectors_written",
                             "workspace_bytes", "cache_bytes"}) {
    add_change_chart(section, reruns, labels, column);
  }
  const auto moved = [](const Rerun& rerun) {
    return cell(rerun.before, "hardware") != cell(rerun.after, "hardware");
  };
  if (std::ranges::any_of(reruns, moved)) section.note += " The hardware differs.";
  if (section.charts.empty()) {
    section.note =
        fmt::format("Times and sizes are the same in {}.", counted(reruns.size(), "repeated row"));
  }
  return section;
}

}  // namespace attnlab
