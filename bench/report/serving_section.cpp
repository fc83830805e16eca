#include "bench/report/serving_section.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "bench/summary.h"
#include "scenarios/serving/settings.h"

namespace attnlab {
namespace {

std::vector<std::string> replay_labels(std::span<const Row> rows) {
  std::vector<std::string> names = names_of(axes());
  std::ranges::copy(names_of(serving_axes()), std::back_inserter(names));
  names.emplace_back("hardware");
  return distinguishing_labels(rows, names);
}

Chart latency_chart(std::span<const Row> rows, std::span<const std::string> labels,
                    const std::string& latency, const std::string& title) {
  Chart chart{ChartKind::dots, title, {"generated tokens/s"}, {"p99 (ms)", true}};
  for (size_t index = 0; index < rows.size(); ++index) {
    const Row& row = rows[index];
    if (number(row, latency + "_p99_ms") == 0) continue;
    chart.series_named(cell(row, "policy"))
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
  for (const auto& [trace, rows] : by_trace) {
    const std::vector<std::string> labels = replay_labels(rows);
    add_best_rows(section.table, trace, rows, labels);
    section.charts.push_back(
        latency_chart(rows, labels, "ttft", "time to the first token: " + trace));
    section.charts.push_back(latency_chart(rows, labels, "tbt", "time between tokens: " + trace));
  }
  return section;
}

}  // namespace attnlab
