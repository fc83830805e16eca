// The sections that judge: what to choose, what failed, how exact it was, and what has changed.
#include <algorithm>
#include <cmath>

#include "bench/gate/document.h"
#include "bench/report/section.h"
#include "bench/results/standing.h"
#include "bench/sweep/summary.h"

namespace attnlab {
namespace {

/// The largest changes of one figure, from the worst to the best.
void add_change_chart(Section& section, std::span<const Rerun> reruns,
                      std::span<const std::string> labels, const AnyColumn& figure) {
  constexpr size_t most_bars = 24;
  std::vector<std::pair<double, size_t>> changes;  // log ratio, rerun
  double sum = 0;
  for (size_t index = 0; index < reruns.size(); ++index) {
    const double before = reruns[index].before.number(figure);
    const double after = reruns[index].after.number(figure);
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
              .title = fmt::format("{}: {} in the geometric mean of {}", figure.name,
                                   format_change(std::exp(sum / static_cast<double>(compared))),
                                   counted(compared, "row")),
              .y = {"% change, new against old"}};
  for (const auto& [change, index] : changes) {
    const Rerun& rerun = reruns[index];
    Series& side =
        change > 0 ? chart.series_named("more", Look::fault) : chart.series_named("less");
    side.dots.push_back(
        {static_cast<double>(chart.bars.size()), 100 * std::expm1(change),
         fmt::format("{}, now {}", rerun.before.text(figure), rerun.after.text(figure))});
    chart.bars.push_back(rerun.after.text(column::phase) + " " + labels[index]);
  }
  section.charts.push_back(std::move(chart));
}

}  // namespace

Section choice_section(const RowList& timed) {
  const std::vector<RowList> machines =
      group_by(timed, [](const Row& row) { return row[column::hardware]; });
  Section section{
      "choose", "What to choose",
      "The best kernel, batch, chunk and cache settings for each workload. Tied settings "
      "may be just as fast. Rows that were not timed together are not compared; merge shards "
      "first. " +
          doubt_about_ties(timed)};
  for (const RowList& rows : machines) {
    Table table = winners(rows);
    if (machines.size() > 1) {
      for (auto& line : table)
        line.push_back(&line == table.data() ? "hardware" : rows[0]->text(column::hardware));
    }
    section.table.insert(section.table.end(), table.begin() + (section.table.empty() ? 0 : 1),
                         table.end());
  }
  if (timed.empty()) section.note = "No row has a time, so there is nothing to choose from.";
  return section;
}

Section failure_section(const RowList& sweeps, const RowList& replays) {
  RowList rows = sweeps;
  rows.insert(rows.end(), replays.begin(), replays.end());
  std::vector<std::string> labels = labels_of(sweeps, of_sweep);
  std::ranges::move(labels_of(replays, of_replay), std::back_inserter(labels));
  Tally counts;
  for (const Row* row : rows) counts.add(*row);
  Section section{
      "failed", "What failed",
      counts.wrong + counts.skipped == 0
          ? "Nothing: no row is wrong, and none was skipped."
          : fmt::format("{} wrong, and {} skipped.", counted(counts.wrong, "row"), counts.skipped)};
  section.table = {{"status", "kernel", "phase", "point", "reason"}};
  for (const Status status : {Status::wrong, Status::skipped}) {
    for (size_t index = 0; index < rows.size(); ++index) {
      const Row& row = *rows[index];
      if (row[column::status] != status) continue;
      section.table.push_back({name_of(status), row[column::kernel], row.text(column::phase),
                               labels[index], row[column::reason]});
    }
  }
  return section;
}

Section error_section(const RowList& rows) {
  constexpr double lowest = 1e-4, highest = 1e4;
  Chart chart{ChartKind::dots,
              "largest error of each row",
              {"tokens in a request", true},
              {"error over its bound", true}};
  const std::vector<std::string> labels = labels_of(rows, of_sweep);
  double shortest = HUGE_VAL, longest = 0, worst = 0;
  for (size_t index = 0; index < rows.size(); ++index) {
    const Row& row = *rows[index];
    const double length =
        row.number(column::context) + row.number(column::prompt) + row.number(column::decode);
    const bool is_wrong = row[column::status] == Status::wrong;
    // A right append is exact.
    if (!row.has(column::error_ratio) || length == 0 ||
        (row[column::phase] == Phase::append && !is_wrong))
      continue;
    const double ratio = row[column::error_ratio];
    Series& series =
        is_wrong ? chart.series_named("wrong", Look::fault)
                 : chart.series_named(fmt::format("{} {} {}", row[column::kernel],
                                                  row[column::dtype], row.text(column::phase)));
    series.dots.push_back({length, std::clamp(ratio, lowest, highest),
                           fmt::format("{} {}", row.text(column::error_ratio), labels[index])});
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
  RowList newest;
  for (const Rerun& rerun : reruns) newest.push_back(&rerun.after);
  const std::vector<std::string> labels = labels_of(newest, of_sweep);
  const std::vector<AnyColumn> figures{column::time_us,
                                       column::counter(&Counters::instructions),
                                       column::counter(&Counters::sectors_read),
                                       column::counter(&Counters::sectors_written),
                                       column::workspace_bytes,
                                       column::cache_bytes};
  for (const AnyColumn& figure : figures) add_change_chart(section, reruns, labels, figure);
  const auto moved = [](const Rerun& rerun) {
    return rerun.before[column::hardware] != rerun.after[column::hardware];
  };
  if (std::ranges::any_of(reruns, moved)) section.note += " The hardware differs.";
  if (section.charts.empty()) {
    section.note =
        fmt::format("Times and sizes are the same in {}.", counted(reruns.size(), "repeated row"));
  }
  return section;
}

}  // namespace attnlab
