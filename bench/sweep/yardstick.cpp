#include "bench/sweep/yardstick.h"

#include <algorithm>

namespace attnlab {
namespace {

Slowdown against_yardstick(const Row& row) {
  return {row[column::yardstick_ratio], row[column::yardstick_low], row[column::yardstick_high]};
}

/// What must be equal for two rows' ratios to mean the same.
std::string yardstick_name(const Row& row) {
  return fmt::format("{} {} {}", row[column::sweep_id], row[column::yardstick],
                     row[column::commit]);
}

bool share_a_yardstick(const RowList& rivals) {
  std::map<std::string, std::string> hardware_by_device;
  return std::ranges::all_of(rivals, [&](const Row* row) {
    const std::string& hardware = (*row)[column::hardware];
    return (*row)[column::yardstick_ratio] > 0 &&
           yardstick_name(*row) == yardstick_name(*rivals[0]) &&
           hardware_by_device.try_emplace((*row)[column::device], hardware).first->second ==
               hardware;
  });
}

}  // namespace

void set_yardstick(Row& row, size_t place, const Slowdown& slowdown) {
  row.set(column::yardstick, static_cast<int64_t>(place));
  row.set(column::yardstick_ratio, slowdown.estimate);
  row.set(column::yardstick_low, slowdown.low);
  row.set(column::yardstick_high, slowdown.high);
}

int64_t rank_across_runs(std::span<Row> rows) {
  int64_t unranked = 0;
  for (const RowList& rivals : rivals_among(list_of(rows))) {
    const auto has_standing = [](const Row* row) { return row->has(column::standing); };
    if (best_of(rivals) != nullptr || std::ranges::none_of(rivals, has_standing)) continue;
    const auto writable = [&](const Row* row) -> Row& { return rows[row - rows.data()]; };
    if (!share_a_yardstick(rivals)) {
      for (const Row* row : rivals) copy_standing({}, writable(row));
      unranked += std::ssize(rivals);
      continue;
    }
    const Row* const best = std::ranges::min(
        rivals, {}, [](const Row* row) { return (*row)[column::yardstick_ratio]; });
    const std::string contest = (*best)[column::sweep_id];
    for (const Row* row : rivals) {
      const Slowdown chained = against_yardstick(*row).over(against_yardstick(*best));
      set_standing(writable(row), row == best ? Slowdown{} : chained, row == best);
      writable(row).set(column::contest, contest);
    }
  }
  return unranked;
}

}  // namespace attnlab
