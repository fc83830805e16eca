// The sections on speed.
#include <algorithm>

#include "bench/report/section.h"
#include "bench/results/standing.h"

namespace attnlab {
namespace {

constexpr size_t max_bars = 24;
constexpr size_t max_charts = 8;

using Groups = std::vector<RowList>;

/// The groups that have something to compare.
Groups contested_groups(const RowList& rows, std::span<const std::string> free_axes) {
  Groups groups = group_rows(rows, free_axes);
  std::erase_if(groups, [](const RowList& group) { return group.size() < 2; });
  return groups;
}

std::vector<std::string> group_labels(const Groups& groups,
                                      std::span<const std::string> free_axes) {
  RowList firsts;
  for (const RowList& group : groups) firsts.push_back(group[0]);
  return labels_of(firsts, of_sweep, free_axes);
}

std::string speed_tip(const Row& row) {
  return fmt::format("{:.0f} tokens/s, {:.0f}% of the limit; {}", row[column::tokens_per_s],
                     row[column::pct_of_limit],
                     row.has(column::standing) ? describe_standing(row) : "not compared");
}

void add_lines(Section& section, const RowList& timed, Phase phase, const AnyColumn& axis,
               const std::string& axis_title) {
  Groups groups = contested_groups(timed, {&axis.name, 1});
  std::erase_if(groups, [&](const RowList& group) { return (*group[0])[column::phase] != phase; });
  const std::vector<std::string> labels = group_labels(groups, {&axis.name, 1});
  for (size_t index = 0; index < groups.size(); ++index) {
    if (index % max_lines == 0) {
      section.charts.push_back(
          {.title = fmt::format("{} against {} size", name_of(phase), axis.name),
           .x = {axis_title, true},
           .y = {"tokens/s", true}});
    }
    Series line{labels[index].empty() ? groups[index][0]->text(column::kernel) : labels[index]};
    for (const Row* row : groups[index]) {
      const bool may_be_best = !is_slower(*row) && slowdown_between(*row, *groups[index][0]);
      line.dots.push_back(
          {row->number(axis), (*row)[column::tokens_per_s], speed_tip(*row), !may_be_best});
    }
    std::ranges::sort(line.dots, {}, &Dot::x);
    section.charts.back().series.push_back(std::move(line));
  }
}

Series& bars_for(Chart& chart, const Row& row, const Row& fastest) {
  const std::optional<Slowdown> slowdown = slowdown_between(row, fastest);
  if (!slowdown) return chart.series_named("not compared", Look::noise);
  if (&row == &fastest) return chart.series_named("fastest", Look::noise);
  return slowdown->is_certain() ? chart.series_named("slower")
                                : chart.series_named("tied", Look::noise);
}

Chart layout_chart(RowList group, const std::string& workload) {
  const bool is_ranked = std::ranges::all_of(
      group, [&](const Row* row) { return slowdown_between(*row, *group[0]).has_value(); });
  const auto time = [&](const Row* row) {
    return (*row)[is_ranked ? column::slowdown : column::time_us];
  };
  std::ranges::stable_sort(group, {}, time);
  const std::vector<std::string> labels = labels_of(group, of_sweep);
  Chart chart{.kind = ChartKind::bars,
              .title = group[0]->text(column::phase) + " " + workload,
              .y = {"% slower than the fastest"}};
  for (size_t index = 0; index < group.size(); ++index) {
    // The fastest half and the slowest half of what fits.
    if (index >= max_bars / 2 && index + max_bars / 2 < group.size()) continue;
    const Row& row = *group[index];
    const double percent = 100 * (time(&row) / time(group[0]) - 1);
    bars_for(chart, row, *group[0])
        .dots.push_back({static_cast<double>(chart.bars.size()), percent, speed_tip(row)});
    chart.bars.push_back(labels[index]);
  }
  if (group.size() > max_bars) chart.title += fmt::format(" (the extremes of {})", group.size());
  return chart;
}

Section finished(Section section) {
  if (section.charts.empty()) return {};
  if (section.charts.size() > max_charts) {
    section.note += fmt::format(" These are the first {} of {} charts; the table has every row.",
                                max_charts, section.charts.size());
    section.charts.resize(max_charts);
  }
  return section;
}

Series roof(const RowList& rows) {
  double flops = 0, bytes = 0, least = 1, most = 1;
  for (const Row* each : rows) {
    const Row& row = *each;
    flops = std::max(flops, row[column::peak_gflops]);
    bytes = std::max(bytes, row[column::peak_gb_per_s]);
    least = std::min(least, row.number(column::flops) / row.number(column::kv_bytes));
    most = std::max(most, row.number(column::flops) / row.number(column::kv_bytes));
  }
  const double ridge = flops / bytes;
  least = std::min(least, ridge / 2);
  return {fmt::format("limits: {:.0f} GB/s, {:.0f} GFLOP/s", bytes, flops),
          {{least, least * bytes}, {ridge, flops}, {2 * std::max(most, ridge), flops}},
          Look::limit};
}

}  // namespace

Section throughput_section(const RowList& timed) {
  Section section{"throughput", "Throughput",
                  "Tokens per second through one attention layer, all requests together. A filled "
                  "dot is the best setting for its workload, or tied with it."};
  add_lines(section, timed, Phase::prefill, column::chunk, "chunk (tokens)");
  add_lines(section, timed, Phase::decode, column::batch, "batch (requests)");
  add_lines(section, timed, Phase::prefill, column::batch, "batch (requests)");
  return finished(std::move(section));
}

Section layout_section(const RowList& timed) {
  std::vector<std::string> free_axes;
  for (const Axis& axis : axes()) {
    if (axis.group == AxisGroup::cache && axis.name != column::chunk.name)
      free_axes.push_back(axis.name);
  }
  Section section{"layouts", "Layouts and strides",
                  "The same work in caches that differ only in how they lie in memory. Only a "
                  "coloured bar is certainly slower."};
  const Groups groups = contested_groups(timed, free_axes);
  const std::vector<std::string> labels = group_labels(groups, free_axes);
  for (size_t index = 0; index < groups.size(); ++index) {
    section.charts.push_back(layout_chart(groups[index], labels[index]));
  }
  return finished(std::move(section));
}

Section roofline_section(const RowList& timed) {
  std::map<std::string, RowList> machines;
  for (const Row* each : timed) {
    const Row& row = *each;
    const double least =
        std::min({row.number(column::flops), row.number(column::kv_bytes), row[column::gflops],
                  row[column::peak_gflops], row[column::peak_gb_per_s]});
    if (least <= 0) continue;
    std::string machine = fmt::format("{} on {}", row[column::dtype], row[column::hardware]);
    if (row[column::device] == "cpu") machine += ", threads=" + row.text(column::threads);
    if (row[column::tuning].starts_with("simd=")) machine += ", " + row[column::tuning];
    machines[machine].push_back(each);
  }
  Section section{"roofline", "Roofline",
                  "The limits were measured in the same run. Prefill finds its keys in the "
                  "processor's caches, so it may lie above the slope."};
  for (const auto& [machine, rows] : machines) {
    Chart chart{
        ChartKind::dots, machine, {"FLOP per byte of keys and values", true}, {"GFLOP/s", true}};
    const std::vector<std::string> labels = labels_of(rows, of_sweep);
    for (size_t index = 0; index < rows.size(); ++index) {
      const Row& row = *rows[index];
      chart.series_named(row[column::kernel] + " " + row.text(column::phase))
          .dots.push_back({row.number(column::flops) / row.number(column::kv_bytes),
                           row[column::gflops], labels[index]});
    }
    chart.series.push_back(roof(rows));
    section.charts.push_back(std::move(chart));
  }
  return finished(std::move(section));
}

}  // namespace attnlab
