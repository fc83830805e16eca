#include "bench/report/speed_sections.h"

#include <algorithm>

namespace attnlab {
namespace {

constexpr size_t max_bars = 24;
constexpr size_t max_charts = 8;

using Groups = std::vector<std::vector<Row>>;

/// The groups that have something to compare.
Groups contested_groups(std::span<const Row> rows, std::span<const std::string> free_axes) {
  Groups groups = group_rows(rows, free_axes);
  std::erase_if(groups, [](const std::vector<Row>& group) { return group.size() < 2; });
  return groups;
}

std::vector<std::string> group_labels(const Groups& groups,
                                      std::span<const std::string> free_axes) {
  std::vector<Row> firsts;
  for (const std::vector<Row>& group : groups) firsts.push_back(group[0]);
  return labels_without(firsts, free_axes);
}

std::string speed_tip(const Row& row) {
  return fmt::format("{:.0f} tokens/s, {:.0f}% of the limit, noise {:.1f}%",
                     number(row, "tokens_per_s"), number(row, "pct_of_limit"),
                     number(row, "noise_pct"));
}

void add_lines(Section& section, std::span<const Row> timed, const std::string& phase,
               const std::string& axis, const std::string& axis_title) {
  Groups groups = contested_groups(timed, {&axis, 1});
  std::erase_if(groups,
                [&](const std::vector<Row>& group) { return cell(group[0], "phase") != phase; });
  const std::vector<std::string> labels = group_labels(groups, {&axis, 1});
  for (size_t index = 0; index < groups.size(); ++index) {
    if (index % max_lines == 0) {
      section.charts.push_back({.title = fmt::format("{} against {} size", phase, axis),
                                .x = {axis_title, true},
                                .y = {"tokens/s", true}});
    }
    Series line{labels[index].empty() ? cell(groups[index][0], "kernel") : labels[index]};
    for (const Row& row : groups[index]) {
      line.dots.push_back({number(row, axis), number(row, "tokens_per_s"), speed_tip(row)});
    }
    std::ranges::sort(line.dots, {}, &Dot::x);
    section.charts.back().series.push_back(std::move(line));
  }
}

Chart layout_chart(std::vector<Row> group, const std::string& workload) {
  const auto time = [](const Row& row) { return number(row, "time_us"); };
  std::ranges::stable_sort(group, {}, time);
  const std::vector<std::string> labels = labels_without(group);
  Chart chart{.kind = ChartKind::bars,
              .title = cell(group[0], "phase") + " " + workload,
              .y = {"% slower than the fastest"}};
  for (size_t index = 0; index < group.size(); ++index) {
    // The fastest half and the slowest half of what fits.
    if (index >= max_bars / 2 && index + max_bars / 2 < group.size()) continue;
    const Row& row = group[index];
    const double percent = 100 * (time(row) / time(group[0]) - 1);
    const double noise = number(row, "noise_pct") + number(group[0], "noise_pct");
    Series& bars = percent < 2 * noise ? chart.series_named("noise", Look::noise)
                                       : chart.series_named("slower");
    bars.dots.push_back({static_cast<double>(chart.bars.size()), percent, speed_tip(row)});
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

Series roof(std::span<const Row> rows) {
  double flops = 0, bytes = 0, least = 1, most = 1;
  for (const Row& row : rows) {
    flops = std::max(flops, number(row, "peak_gflops"));
    bytes = std::max(bytes, number(row, "peak_gb_per_s"));
    least = std::min(least, number(row, "flops") / number(row, "kv_bytes"));
    most = std::max(most, number(row, "flops") / number(row, "kv_bytes"));
  }
  const double ridge = flops / bytes;
  least = std::min(least, ridge / 2);
  return {fmt::format("limits: {:.0f} GB/s, {:.0f} GFLOP/s", bytes, flops),
          {{least, least * bytes}, {ridge, flops}, {2 * std::max(most, ridge), flops}},
          Look::limit};
}

}  // namespace

Section throughput_section(std::span<const Row> timed) {
  Section section{"throughput", "Throughput",
                  "Tokens per second through one attention layer, all requests together."};
  add_lines(section, timed, "prefill", "chunk", "chunk (tokens)");
  add_lines(section, timed, "decode", "batch", "batch (requests)");
  add_lines(section, timed, "prefill", "batch", "batch (requests)");
  return finished(std::move(section));
}

Section layout_section(std::span<const Row> timed) {
  std::vector<std::string> free_axes;
  for (const Axis& axis : axes()) {
    if (axis.group == AxisGroup::cache && axis.name != "chunk") free_axes.push_back(axis.name);
  }
  Section section{"layouts", "Layouts and strides",
                  "The same work in caches that differ only in how they lie in memory. A grey bar "
                  "is less than twice the two rows' noise."};
  const Groups groups = contested_groups(timed, free_axes);
  const std::vector<std::string> labels = group_labels(groups, free_axes);
  for (size_t index = 0; index < groups.size(); ++index) {
    section.charts.push_back(layout_chart(groups[index], labels[index]));
  }
  return finished(std::move(section));
}

Section roofline_section(std::span<const Row> timed) {
  std::map<std::string, std::vector<Row>> machines;
  for (const Row& row : timed) {
    const auto is_known = [&](const char* column) { return number(row, column) > 0; };
    if (!std::ranges::all_of(
            std::array{"flops", "kv_bytes", "gflops", "peak_gflops", "peak_gb_per_s"}, is_known))
      continue;
    std::string machine = fmt::format("{} on {}", cell(row, "dtype"), cell(row, "hardware"));
    if (cell(row, "device") == "cpu") machine += ", threads=" + cell(row, "threads");
    if (cell(row, "tuning").starts_with("simd=")) machine += ", " + cell(row, "tuning");
    machines[machine].push_back(row);
  }
  Section section{"roofline", "Roofline",
                  "The limits were measured in the same run. Prefill finds its keys in the "
                  "processor's caches, so it may lie above the slope."};
  for (const auto& [machine, rows] : machines) {
    Chart chart{
        ChartKind::dots, machine, {"FLOP per byte of keys and values", true}, {"GFLOP/s", true}};
    const std::vector<std::string> labels = labels_without(rows);
    for (size_t index = 0; index < rows.size(); ++index) {
      const Row& row = rows[index];
      chart.series_named(cell(row, "kernel") + " " + cell(row, "phase"))
          .dots.push_back({number(row, "flops") / number(row, "kv_bytes"), number(row, "gflops"),
                           labels[index]});
    }
    chart.series.push_back(roof(rows));
    section.charts.push_back(std::move(chart));
  }
  return finished(std::move(section));
}

}  // namespace attnlab
