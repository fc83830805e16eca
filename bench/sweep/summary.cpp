#include "bench/sweep/summary.h"

#include <algorithm>

#include "bench/results/standing.h"

namespace attnlab {
namespace {

constexpr size_t max_table_lines = 24;
constexpr size_t max_reasons = 5;

std::string describe_ties(const RowList& rivals, const std::vector<std::string>& labels) {
  constexpr size_t most_named = 2;
  std::vector<std::string> tied;
  for (size_t i = 0; i < rivals.size(); ++i) {
    if (is_tied(*rivals[i])) tied.push_back(labels[i]);
  }
  if (tied.empty()) return "none";
  if (tied.size() + 1 == rivals.size()) return fmt::format("all {} tied", rivals.size());
  return tied.size() > most_named ? fmt::format("{} others", tied.size()) : join(tied, "; ");
}

std::vector<std::string> describe_winner(const RowList& rivals, const std::string& workload) {
  const std::string& phase = rivals[0]->text(column::phase);
  const auto speed = [](const Row* row) { return (*row)[column::tokens_per_s]; };
  const auto line = [&](const Row* shown, const std::string& best, const std::string& ties,
                        const std::string& slowest) -> std::vector<std::string> {
    const std::string share = shown->has(column::pct_of_limit)
                                  ? fmt::format("{:.0f}%", (*shown)[column::pct_of_limit])
                                  : "-";
    return {workload, phase, best, ties, fmt::format("{:.0f}", speed(shown)), share, slowest};
  };
  if (rivals.size() == 1) return line(rivals[0], "-", "-", "-");
  const Row* const best = best_of(rivals);
  if (best == nullptr) return line(std::ranges::max(rivals, {}, speed), "not compared", "-", "-");

  const std::vector<std::string> labels = distinguishing_labels(rivals);
  const RowList slower = rows_where(rivals, is_slower);
  const auto slowdown = [](const Row* row) { return (*row)[column::slowdown]; };
  return line(
      best, labels[std::ranges::find(rivals, best) - rivals.begin()], describe_ties(rivals, labels),
      slower.empty() ? "tied"
                     : fmt::format("{:.2f}x", slowdown(std::ranges::max(slower, {}, slowdown))));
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

Table winners(const RowList& rows) {
  const std::vector<RowList> groups = rivals_among(
      rows_where(rows, [](const Row& row) { return row[column::phase] != Phase::append; }));
  RowList workloads;
  for (const RowList& group : groups) workloads.push_back(group.front());
  const std::vector<std::string> labels =
      distinguishing_labels(workloads, axis_names_but(chosen_axes()));
  Table table{{"workload", "phase", "best", "tied with", "tokens/s", "of limit", "slowest"}};
  for (size_t i = 0; i < groups.size(); ++i) {
    table.push_back(describe_winner(groups[i], labels[i].empty() ? "-" : labels[i]));
  }
  return table;
}

std::string summarise(std::span<const Row> rows) {
  const RowList list = list_of(rows);
  Table table = winners(list);
  const size_t lines = table.size() - 1;
  table.resize(1 + std::min(lines, max_table_lines));
  const std::string more =
      lines > max_table_lines ? fmt::format("... and {} more in the CSV\n", lines - max_table_lines)
                              : "";
  const std::string doubt = doubt_about_ties(list);
  return (lines > 0 ? format_table(table) + more + "\n" : "") +
         (doubt.empty() ? "" : doubt + " --repeats sets the rounds.\n") + tally(rows).describe() +
         "\n" + skip_reasons(rows);
}

}  // namespace attnlab
