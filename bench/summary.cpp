#include "bench/summary.h"

#include <algorithm>
#include <set>

namespace attnlab {
namespace {

constexpr size_t max_table_lines = 24;
constexpr size_t max_reasons = 5;

/// Without the axes that the user is free to choose, as opposed to those that describe the work.
Row workload_of(Row row) {
  for (const Axis& axis : axes()) {
    if (axis.group == AxisGroup::kernel || axis.group == AxisGroup::cache) row.erase(axis.name);
  }
  row.erase("batch");
  return row;
}

double number(const Row& row, const std::string& column) { return parse_real(cell(row, column)); }

/// The timed attend rows, grouped by phase and workload, in order of appearance.
std::vector<std::vector<Row>> contests(std::span<const Row> rows) {
  std::map<std::string, size_t> index;
  std::vector<std::vector<Row>> groups;
  for (const Row& row : rows) {
    if (cell(row, "time_us").empty() || cell(row, "phase") == name_of(Phase::append)) continue;
    const auto [entry, is_new] = index.try_emplace(row_key(workload_of(row)), groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(row);
  }
  return groups;
}

std::vector<std::string> describe_winner(const std::vector<Row>& group,
                                         const std::string& workload) {
  const auto speed = [](const Row& row) { return number(row, "tokens_per_s"); };
  const auto [slowest, fastest] = std::ranges::minmax_element(group, {}, speed);
  const double lead = speed(*fastest) / speed(*slowest);
  const double noise = (number(*fastest, "noise_pct") + number(*slowest, "noise_pct")) / 100;
  const bool alone = group.size() == 1;
  return {workload,
          cell(*fastest, "phase"),
          alone ? "-" : distinguishing_labels(group)[fastest - group.begin()],
          fmt::format("{:.0f}", speed(*fastest)),
          fmt::format("{:.0f}%", number(*fastest, "pct_of_limit")),
          alone ? "-" : fmt::format("{:.2f}x{}", lead, lead - 1 < 2 * noise ? " (noise)" : "")};
}

std::string winners(std::span<const Row> rows) {
  const std::vector<std::vector<Row>> groups = contests(rows);
  if (groups.empty()) return "";
  std::vector<Row> workloads;
  workloads.reserve(groups.size());
  for (const std::vector<Row>& group : groups) workloads.push_back(workload_of(group[0]));
  const std::vector<std::string> labels = distinguishing_labels(workloads);
  Table table{{"workload", "phase", "fastest", "tokens/s", "of limit", "over slowest"}};
  for (size_t i = 0; i < std::min(groups.size(), max_table_lines); ++i) {
    table.push_back(describe_winner(groups[i], labels[i].empty() ? "-" : labels[i]));
  }
  const bool cut = groups.size() > max_table_lines;
  return format_table(table) +
         (cut ? fmt::format("... and {} more in the CSV\n", groups.size() - max_table_lines) : "") +
         "\n";
}

std::string skip_reasons(std::span<const Row> rows) {
  std::map<std::string, int64_t> counts;
  for (const Row& row : rows) {
    if (cell(row, "status") == "skipped") ++counts[cell(row, "reason")];
  }
  std::string text;
  size_t shown = 0;
  for (const auto& [reason, count] : counts) {
    if (shown++ == max_reasons) return text + "  ... more reasons are in the CSV\n";
    text += fmt::format("  {} skipped: {}\n", count, one_line(reason));
  }
  return text;
}

}  // namespace

Tally tally(std::span<const Row> rows) {
  const auto count = [&](const char* status) {
    return std::ranges::count_if(rows,
                                 [&](const Row& row) { return cell(row, "status") == status; });
  };
  return {count("ok"), count("wrong"), count("skipped")};
}

std::vector<std::string> distinguishing_labels(std::span<const Row> rows) {
  std::vector<std::string> labels(rows.size());
  for (const Axis& axis : axes()) {
    // The axis is named only if it tells apart rows whose labels are the same so far.
    std::map<std::string, std::set<std::string>> values;
    for (size_t i = 0; i < rows.size(); ++i) values[labels[i]].insert(cell(rows[i], axis.name));
    for (size_t i = 0; i < rows.size(); ++i) {
      if (values[labels[i]].size() < 2) continue;
      labels[i] +=
          fmt::format("{}{}={}", labels[i].empty() ? "" : " ", axis.name, cell(rows[i], axis.name));
    }
  }
  return labels;
}

std::string summarise(std::span<const Row> rows) {
  const Tally counts = tally(rows);
  return winners(rows) +
         fmt::format("{} rows: {} ok, {} wrong, {} skipped\n", rows.size(), counts.ok, counts.wrong,
                     counts.skipped) +
         skip_reasons(rows);
}

}  // namespace attnlab
