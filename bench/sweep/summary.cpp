#include "bench/sweep/summary.h"

#include <algorithm>
#include <numeric>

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

/// The timed attend rows, grouped by phase and workload, in order of appearance.
std::vector<std::vector<Row>> contests(std::span<const Row> rows) {
  std::map<std::string, size_t> index;
  std::vector<std::vector<Row>> groups;
  for (const Row& row : rows) {
    if (number(row, "tokens_per_s") <= 0 || cell(row, "phase") == name_of(Phase::append)) continue;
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

void Tally::add(const std::string& status) {
  ++(status == "ok" ? ok : status == "wrong" ? wrong : skipped);
}

std::string Tally::describe() const {
  return fmt::format("{} rows: {} ok, {} wrong, {} skipped", ok + wrong + skipped, ok, wrong,
                     skipped);
}

Tally tally(std::span<const Row> rows) {
  Tally counts;
  for (const Row& row : rows) counts.add(cell(row, "status"));
  return counts;
}

std::vector<std::string> distinguishing_labels(std::span<const Row> rows,
                                               const std::vector<std::string>& names) {
  const auto value_of = [&](size_t row, const std::string& axis) -> auto& {
    return cell(rows[row], axis);
  };
  return distinguishing_labels(rows.size(), value_of, names);
}

std::vector<std::string> distinguishing_labels(size_t rows, const AxisValue& value_of,
                                               const std::vector<std::string>& names) {
  std::vector<std::string> labels(rows);
  // Rows whose labels are the same so far. An axis is named only where it tells them apart.
  std::vector<std::vector<size_t>> alike(1, std::vector<size_t>(rows));
  std::iota(alike[0].begin(), alike[0].end(), 0);
  for (const std::string& name : names) {
    std::vector<std::vector<size_t>> finer;
    for (const std::vector<size_t>& group : alike) {
      std::map<std::string_view, std::vector<size_t>> parts;
      for (const size_t row : group) parts[value_of(row, name)].push_back(row);
      for (auto& [value, part] : parts) {
        for (const size_t row : part) {
          if (parts.size() > 1)
            labels[row] += fmt::format("{}{}={}", labels[row].empty() ? "" : " ", name, value);
        }
        if (part.size() > 1) finer.push_back(std::move(part));
      }
    }
    alike = std::move(finer);
  }
  return labels;
}

Table winners(std::span<const Row> rows) {
  const std::vector<std::vector<Row>> groups = contests(rows);
  std::vector<Row> workloads;
  workloads.reserve(groups.size());
  for (const std::vector<Row>& group : groups) workloads.push_back(workload_of(group[0]));
  const std::vector<std::string> labels = distinguishing_labels(workloads);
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
