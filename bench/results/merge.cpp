#include "bench/results/merge.h"

#include <algorithm>
#include <set>

#include "bench/gate/document.h"
#include "bench/results/results_file.h"
#include "bench/sweep/shard.h"

namespace attnlab {
namespace {

/// Counts the distinct rows of each shard against what the shard says of itself.
class ShardLedger {
 public:
  void add(const ResultsTable& table, size_t index, size_t merged_row) {
    if (table.cell(index, "shard").empty()) return;
    Shard shard;
    within("shard", [&] { from_text(table.cell(index, "shard"), shard); });
    Tracked& tracked = sweeps_[{table.cell(index, "sweep_id"), shard.count}][shard.index];
    tracked.expected = static_cast<size_t>(number_in(table.cell(index, "shard_rows")).value_or(0));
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

struct Source {
  const ResultsTable* table;
  size_t index;

  const std::string& cell(const std::string& column) const { return table->cell(index, column); }
  /// A second run must not hide a fault, nor a skip a measurement.
  int precedence() const { return cell("status") == "wrong" ? 2 : cell("status") == "ok" ? 1 : 0; }
};

/// Rows of different devices differ in hardware and toolchain by nature.
void warn_of_mixtures(std::span<const Source> rows, std::vector<std::string>& warnings) {
  for (const std::string column : {"hardware", "toolchain", "commit", "seed"}) {
    std::map<std::string, std::map<std::string, size_t>> counts_by_device;
    for (const Source& row : rows) {
      if (!row.cell(column).empty()) ++counts_by_device[row.cell("device")][row.cell(column)];
    }
    for (const auto& [device, counts] : counts_by_device) {
      if (counts.size() < 2) continue;
      std::vector<std::string> parts;
      for (const auto& [value, count] : counts) {
        parts.push_back(fmt::format("{} ({})", value, counted(count, "row")));
      }
      warnings.push_back(fmt::format("mixed {} on the {}: {}", column, device, join(parts, ", ")));
    }
  }
}

ResultsTable read_piece(const Path& path) {
  const std::string text = read_file(path, max_results_bytes);
  return within(path.string(), [&] {
    ResultsTable table(without_torn_row(text));
    if (table.is_replay()) throw BadInput("it is from replay; merge reads sweeps");
    return table;
  });
}

}  // namespace

Merged merge_results(std::span<const Path> inputs) {
  Merged merged;
  std::vector<ResultsTable> tables;
  tables.reserve(inputs.size());  // Source points into it
  std::vector<std::string> columns = result_columns();
  std::unordered_map<std::string, size_t> indices;
  std::vector<Source> rows;
  ShardLedger ledger;
  for (const Path& path : inputs) {
    const ResultsTable& table = tables.emplace_back(read_piece(path));
    adopt_columns(columns, table);
    size_t duplicates = 0;
    for (size_t index = 0; index < table.size(); ++index) {
      const Source row{&table, index};
      const auto [entry, is_new] = indices.try_emplace(table.key(index), rows.size());
      if (is_new) rows.push_back(row);
      if (row.precedence() >= rows[entry->second].precedence()) rows[entry->second] = row;
      duplicates += is_new ? 0 : 1;
      within(path.string(), [&, at = entry->second] { ledger.add(table, index, at); });
    }
    if (duplicates == 0) continue;
    merged.warnings.push_back(fmt::format("{} in {}; one of each is kept",
                                          counted(duplicates, "duplicate row"), path.string()));
  }
  if (rows.empty()) throw BadInput("the files have no rows");

  merged.gaps = ledger.gaps();
  warn_of_mixtures(rows, merged.warnings);
  merged.csv = format_csv(columns);
  CsvRecord record(columns.size());
  for (const Source& row : rows) {
    std::ranges::transform(columns, record.begin(),
                           [&](const std::string& column) { return row.cell(column); });
    merged.csv += format_csv(record);
    merged.rows.add(row.cell("status"));
  }
  return merged;
}

}  // namespace attnlab
