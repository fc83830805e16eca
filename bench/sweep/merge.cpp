// Joins the results of a sweep's shards.
#include <algorithm>
#include <set>
#include <unordered_map>

#include "bench/results/results_file.h"
#include "bench/sweep/shard.h"
#include "bench/sweep/yardstick.h"

namespace attnlab {
namespace {

/// Counts the distinct rows of each shard against what the shard says of itself.
class ShardLedger {
 public:
  void add(const Row& row, size_t merged_row) {
    if (!row.has(column::shard)) return;
    Shard shard;
    within(column::shard.name, [&] { from_text(row[column::shard], shard); });
    Tracked& tracked = sweeps_[{row[column::sweep_id], shard.count}][shard.index];
    tracked.expected = static_cast<size_t>(row[column::shard_rows]);
    tracked.rows.insert(merged_row);
  }

  std::vector<std::string> gaps() const {
    std::vector<std::string> gaps;
    for (const auto& [sweep, shards] : sweeps_) {
      const int64_t count = sweep.second;
      const std::string which = sweeps_.size() > 1 ? " of sweep " + sweep.first : "";
      int64_t next = 1;
      const auto absent_before = [&](int64_t end) {
        if (next == end) return;
        const std::string span = next + 1 == end ? fmt::format("shard {}", next)
                                                 : fmt::format("shards {} to {}", next, end - 1);
        gaps.push_back(fmt::format("no rows from {} of {}{}", span, count, which));
      };
      for (const auto& [index, tracked] : shards) {
        absent_before(index);
        next = index + 1;
        if (tracked.rows.size() >= tracked.expected) continue;
        gaps.push_back(
            fmt::format("shard {} of {}{} has {} of its {} rows; finish it with --resume", index,
                        count, which, tracked.rows.size(), tracked.expected));
      }
      absent_before(count + 1);
    }
    return gaps;
  }

 private:
  struct Tracked {
    size_t expected = 0;
    std::set<size_t> rows;
  };

  std::map<std::pair<std::string, int64_t>, std::map<int64_t, Tracked>> sweeps_;
};

/// A second run must not hide a fault, nor a skip a measurement.
int precedence(const Row& row) {
  return row[column::status] == Status::wrong ? 2 : row[column::status] == Status::ok ? 1 : 0;
}

/// Rows of different devices differ in hardware and toolchain by nature.
void warn_of_mixtures(std::span<const Row> rows, std::vector<std::string>& warnings) {
  for (const auto& origin : {column::hardware, column::toolchain, column::commit, column::seed}) {
    std::map<std::string, std::map<std::string, size_t>> counts_by_device;
    for (const Row& row : rows) {
      if (row.has(origin)) ++counts_by_device[row[column::device]][row[origin]];
    }
    for (const auto& [device, counts] : counts_by_device) {
      if (counts.size() < 2) continue;
      std::vector<std::string> parts;
      for (const auto& [value, count] : counts) {
        parts.push_back(fmt::format("{} ({})", value, counted(count, "row")));
      }
      warnings.push_back(
          fmt::format("mixed {} on the {}: {}", origin.name, device, join(parts, ", ")));
    }
  }
}

ResultsTable read_piece(const Path& path, std::vector<std::string>& warnings) {
  const std::string text = read_file(path, max_results_bytes);
  return within(path.string(), [&] {
    const std::string_view whole_rows = without_torn_row(text);
    if (whole_rows.size() < text.size())
      warnings.push_back(
          fmt::format("the last row of {} is cut short, and is left out", path.string()));
    ResultsTable table(whole_rows);
    if (table.is_replay) throw BadInput("it is from replay; merge reads sweeps");
    return table;
  });
}

}  // namespace

Merged merge_results(std::span<const Path> inputs) {
  Merged merged;
  std::vector<std::string> columns = names_of(columns_of(of_sweep));
  std::unordered_map<std::string, size_t> indices;
  std::vector<Row> rows;
  ShardLedger ledger;
  for (const Path& path : inputs) {
    ResultsTable table = read_piece(path, merged.warnings);
    table.add_columns_to(columns);
    int64_t duplicates = 0;
    for (Row& row : table.rows) {
      const size_t index = indices.try_emplace(row_key(row), rows.size()).first->second;
      within(path.string(), [&] { ledger.add(row, index); });
      if (index == rows.size()) {
        rows.push_back(std::move(row));
        continue;
      }
      ++duplicates;
      if (precedence(row) >= precedence(rows[index])) rows[index] = std::move(row);
    }
    if (duplicates == 0) continue;
    merged.warnings.push_back(fmt::format("{} in {}; one of each is kept",
                                          counted(duplicates, "duplicate row"), path.string()));
  }
  if (rows.empty()) throw BadInput("the files have no rows");

  merged.gaps = ledger.gaps();
  warn_of_mixtures(rows, merged.warnings);
  if (const int64_t unranked = rank_across_runs(rows); unranked > 0) {
    merged.warnings.push_back(
        fmt::format("no standing for {}, whose best rival is missing, or was timed in another run "
                    "or on other hardware",
                    counted(unranked, "row")));
  }
  merged.csv = format_rows(rows, columns);
  merged.rows = tally(rows);
  return merged;
}

}  // namespace attnlab
