#include "bench/results/standing.h"

#include <algorithm>
#include <utility>

namespace attnlab {

const std::vector<std::string>& chosen_axes() {
  static const std::vector<std::string> all = [] {
    std::vector<std::string> names{column::batch.name};
    for (const Axis& axis : axes()) {
      if (axis.group == AxisGroup::kernel || axis.group == AxisGroup::cache)
        names.push_back(axis.name);
    }
    return names;
  }();
  return all;
}

std::string workload_key(const Row& row) {
  static const std::vector<std::string> names = axis_names_but(chosen_axes());
  return row_key(row, {}, names);
}

bool is_timed(const Row& row) {
  return row[column::status] == Status::ok && row[column::time_us] > 0;
}

std::vector<RowList> rivals_among(const RowList& rows) {
  return group_by(rows_where(rows, is_timed), workload_key);
}

void set_standing(Row& row, const Slowdown& slowdown, bool has_won) {
  row.set(column::slowdown, slowdown.estimate);
  row.set(column::slowdown_low, slowdown.low);
  row.set(column::slowdown_high, slowdown.high);
  // By the cell, which is rounded.
  row.set(column::standing, has_won ? "best" : slowdown_of(row).is_certain() ? "slower" : "tied");
}

void copy_standing(const Row& from, Row& to) {
  for (const AnyColumn& each : std::initializer_list<AnyColumn>{
           column::standing, column::slowdown, column::slowdown_low, column::slowdown_high,
           column::contest, column::yardstick, column::yardstick_ratio, column::yardstick_low,
           column::yardstick_high}) {
    if (to.text(each) != from.text(each)) to.set_cell(each.name, from.text(each));
  }
}

Slowdown slowdown_of(const Row& row) {
  return {row[column::slowdown], row[column::slowdown_low], row[column::slowdown_high]};
}

bool is_best(const Row& row) { return row[column::standing] == "best"; }
bool is_slower(const Row& row) { return row[column::standing] == "slower"; }
bool is_tied(const Row& row) { return row[column::standing] == "tied"; }

const Row* best_of(const RowList& rivals) {
  const Row* best = nullptr;
  for (const Row* row : rivals) {
    if (!slowdown_between(*row, *rivals[0])) return nullptr;
    if (is_best(*row) && std::exchange(best, row) != nullptr) return nullptr;
  }
  return best;
}

std::optional<Slowdown> slowdown_between(const Row& row, const Row& other) {
  if (!row.has(column::standing) || !other.has(column::standing) ||
      row[column::contest] != other[column::contest])
    return std::nullopt;
  return slowdown_of(row).over(slowdown_of(other));
}

std::string describe_standing(const Row& row) {
  if (!is_tied(row) && !is_slower(row)) return row[column::standing];
  const auto [estimate, low, high] = slowdown_of(row);
  return fmt::format("{}: {:.2f}x ({:.2f} to {:.2f})", row[column::standing], estimate, low, high);
}

std::string doubt_about_ties(const RowList& rows) {
  constexpr double widest_true_tie = 1.15;
  constexpr double noise_pct_when_busy = 5;
  const RowList doubtful = rows_where(rows, [](const Row& row) {
    return is_tied(row) && row[column::phase] != Phase::append &&
           row[column::slowdown_high] > widest_true_tie;
  });
  if (doubtful.empty()) return "";
  double high = 0;
  double noise = 0;
  for (const Row* row : doubtful) {
    high = std::max(high, (*row)[column::slowdown_high]);
    noise = std::max(noise, (*row)[column::noise_pct]);
  }
  const std::string cause =
      noise > noise_pct_when_busy
          ? fmt::format("The machine was too busy to tell (times varied by {:.0f}%)", noise)
          : "There were too few rounds to tell, or the machine was too busy";
  return fmt::format("{}: {} may be {}.", cause, counted(std::ssize(doubtful), "tied row"),
                     high < 10 ? fmt::format("up to {:.2f}x slower", high) : "many times slower");
}

}  // namespace attnlab
