#include "bench/sweep/sweep.h"

#include <algorithm>

namespace attnlab {
namespace {

constexpr size_t max_table_lines = 24;
constexpr size_t max_reasons = 5;

/// The axes that the user is free to choose, as opposed to those that describe the work.
std::vector<std::string> chosen_axes() {
  std::vector<std::string> names{column::batch.name};
  for (const Axis& axis : axes()) {
    if (axis.group == AxisGroup::kernel || axis.group == AxisGroup::cache)
      names.push_back(axis.name);
  }
  return names;
}

/// The timed attend rows, grouped by phase and workload, in order of appearance.
std::vector<std::vector<Row>> contests(std::span<const Row> rows) {
  const std::vector<std::string> chosen = chosen_axes();
  std::map<std::string, size_t> index;
  std::vector<std::vector<Row>> groups;
  for (const Row& row : rows) {
    if (row[column::tokens_per_s] <= 0 || row[column::phase] == Phase::append) continue;
    const auto [entry, is_new] = index.try_emplace(row_key(row, chosen), groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(row);
  }
  return groups;
}

std::vector<std::string> describe_winner(const std::vector<Row>& group,
                                         const std::string& workload) {
  const auto speed = [](const Row& row) { return row[column::tokens_per_s]; };
  const auto [slowest, fastest] = std::ranges::minmax_element(group, {}, speed);
  const double lead = speed(*fastest) / speed(*slowest);
  const double noise = ((*fastest)[column::noise_pct] + (*slowest)[column::noise_pct]) / 100;
  const bool alone = group.size() == 1;
  return {workload,
          fastest->text(column::phase),
          alone ? "-" : distinguishing_labels(group)[fastest - group.begin()],
          fmt::format("{:.0f}", speed(*fastest)),
          fmt::format("{:.0f}%", (*fastest)[column::pct_of_limit]),
          alone ? "-" : fmt::format("{:.2f}x{}", lead, lead - 1 < 2 * noise ? " (noise)" : "")};
}

std::string skip_reasons(std::span<const Row> rows) {
  std::map<std::string, int64_t> counts;
  for (const Row& row : rows) {
    if (row[column::status] == Status::skipped) ++counts[row[column::reason]];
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

Table winners(std::span<const Row> rows) {
  const std::vector<std::vector<Row>> groups = contests(rows);
  std::vector<const Row*> workloads;
  for (const std::vector<Row>& group : groups) workloads.push_back(&group.front());
  std::vector<std::string> names = axis_names();
  for (const std::string& name : chosen_axes()) std::erase(names, name);
  const std::vector<std::string> labels = distinguishing_labels(workloads, names);
  Table table{{"workload", "phase", "fastest", "tokens/s", "of limit", "over slowest"}};
  for (size_t i = 0; i < groups.size(); ++i) {
    table.push_back(describe_winner(groups[i], labels[i].empty() ? "-" : labels[i]));
  }
  return table;
}

std::string summarise(std::span<const Row> rows) {
  Table table = winners(rows);
  const size_t lines = table.size() - 1;
  table.resize(1 + std::min(lines, max_table_lines));
  const std::string more =
      lines > max_table_lines ? fmt::format("... and {} more in the CSV\n", lines - max_table_lines)
                              : "";
  return (lines > 0 ? format_table(table) + more + "\n" : "") + tally(rows).describe() + "\n" +
         skip_reasons(rows);
}

}  // namespace attnlab
