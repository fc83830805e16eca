#include "bench/results/columns.h"

#include "scenarios/axes.h"

namespace attnlab {
namespace {

std::vector<AnyColumn>& column_table() {
  static std::vector<AnyColumn> table;
  return table;
}

AnyColumn column_for(const Axis& axis) {
  // A replay takes its workload from the trace.
  const unsigned files =
      axis.group == AxisGroup::workload ? column::all_but_tune & ~of_replay : column::all_but_tune;
  return {.name = axis.name, .files = files, .type = CellType::option, .is_axis = true};
}

Gated gating_of(std::uint64_t Counters::*field) {
  if (field == &Counters::registers) return Gated::only_shown;  // often the price of more speed
  const bool follows_compiler = field == &Counters::instructions || field == &Counters::spill_bytes;
  return follows_compiler ? Gated::same_toolchain : Gated::always;
}

}  // namespace

std::vector<AnyColumn> columns_of(unsigned files) {
  std::vector<AnyColumn> columns;
  for (const AnyColumn& each : column_table()) {
    if (each.name == column::all_axes.name) {
      for (const Axis& axis : axes()) columns.push_back(column_for(axis));
    } else if (each.name == column::all_counters.name) {
      for (const auto& counter : counter_fields) columns.push_back(column::counter(counter.field));
    } else {
      columns.push_back(each);
    }
  }
  std::erase_if(columns, [&](const AnyColumn& each) { return (each.files & files) == 0; });
  return columns;
}

namespace column {

AnyColumn add(AnyColumn column) { return column_table().emplace_back(std::move(column)); }

Column<int64_t> counter(std::uint64_t Counters::*field) {
  const char* name = std::ranges::find(counter_fields, field, &CounterField::field)->name;
  return {{.name = name, .files = of_sweep, .type = CellType::count, .gated = gating_of(field)}};
}

}  // namespace column
}  // namespace attnlab
