#include "bench/report/serving_section.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "bench/serving/replay_row.h"

namespace attnlab {
namespace {

/// Each row's setting but for its rate, if that makes a few lines. Otherwise empty.
std::vector<std::string> curve_names(std::span<const Row> rows) {
  std::vector<Row> settings(rows.begin(), rows.end());
  for (Row& setting : settings) setting.erase("rate");
  std::vector<std::string> names = replay_labels(settings);
  const size_t curves = std::set(names.begin(), names.end()).size();
  if (curves == rows.size() || curves > max_lines) names.clear();
  return names;
}

/// `rows` are in the order of their rates.
Chart latency_chart(std::span<const Row> rows, std::span<const std::string> labels,
                    const std::string& latency, const std::string& title) {
  const std::vector<std::string> curves = curve_names(rows);
  Chart chart{curves.empty() ? ChartKind::dots : ChartKind::lines,
              title,
              {"generated tokens/s"},
              {"p99 (ms)", true}};
  for (size_t index = 0; index < rows.size(); ++index) {
    const Row& row = rows[index];
    if (number(row, latency + "_p99_ms") == 0) continue;
    const bool has_curve = !curves.empty() && !curves[index].empty();
    chart.series_named(has_curve ? curves[index] : cell(row, "policy"))
        .dots.push_back(
            {number(row, "tokens_per_s"), number(row, latency + "_p99_ms"),
             fmt::format("{} (p50 {} ms)", labels[index], cell(row, latency + "_p50_ms"))});
  }
  return chart;
}

void add_best_rows(Table& table, const std::string& trace, std::span<const Row> rows,
                   std::span<const std::string> labels) {
  const auto add = [&](const char* aim, const char* column, double sign) {
    const auto best = std::ranges::min_element(rows, {}, [&](const Row& row) {
      return cell(row, column).empty() ? HUGE_VAL : sign * number(row, column);
    });
    const std::string& label = labels[best - rows.begin()];
    table.push_back({trace, aim, label.empty() ? "-" : label, cell(*best, "tokens_per_s"),
                     cell(*best, "ttft_p99_ms"), cell(*best, "tbt_p99_ms")});
  };
  add("most tokens", "tokens_per_s", -1);
  add("soonest first token", "ttft_p99_ms", 1);
  add("steadiest tokens", "tbt_p99_ms", 1);
}

}  // namespace

Section serving_section(std::span<const Row> replays) {
  if (replays.empty()) return {};
  std::map<std::string, std::vector<Row>> by_trace;
  std::set<std::string> time_models;
  for (const Row& row : replays) {
    if (cell(row, "status") != "ok" || number(row, "tokens_per_s") == 0) continue;
    by_trace[cell(row, "trace")].push_back(row);
    time_models.insert(cell(row, "time_model"));
  }
  Section section{"serving", "Latency against throughput", "No replay has times."};
  if (by_trace.empty()) return section;
  section.note = fmt::format("Lower and further right is better. What the times cover: {}.",
                             join(std::vector(time_models.begin(), time_models.end()), "; or "));
  section.table = {
      {"trace", "for the", "choose", "tokens/s", "first token, p99 ms", "between tokens, p99 ms"}};
  for (auto& [trace, rows] : by_trace) {
    std::ranges::stable_sort(rows, {}, [](const Row& row) { return number(row, "rate"); });
    const std::vector<std::string> labels = replay_labels(rows);
    add_best_rows(section.table, trace, rows, labels);
    section.charts.push_back(
        latency_chart(rows, labels, "ttft", "time to the first token: " + trace));
    section.charts.push_back(latency_chart(rows, labels, "tbt", "time between tokens: " + trace));
  }
  return section;
}

}  // namespace attnlab
