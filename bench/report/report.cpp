#include "bench/report/report.h"

#include <algorithm>
#include <set>

#include "bench/results/results_file.h"
#include "bench/results/standing.h"

namespace attnlab {
namespace {

/// Only the report has it.
const Column<std::string> file_column{{"results_file"}};

Report read_inputs(std::span<const Path> paths) {
  Report inputs{.columns = {file_column.name}};
  for (const Path& path : paths) {
    ResultsTable table = read_results(path);
    if (inputs.rows.size() + table.rows.size() > max_report_rows) {
      throw BadInput("{} takes the report past its limit of {} rows", path.string(),
                     max_report_rows);
    }
    table.add_columns_to(inputs.columns);
    for (Row& row : table.rows) {
      inputs.rows.emplace_back(std::move(row)).set(file_column, path.string());
    }
  }
  if (inputs.rows.empty()) throw BadInput("the files have no rows");
  return inputs;
}

/// A rerun on other hardware replaces nothing: both stand in the charts.
RowList newest_rows(const RowList& rows) {
  RowList newest;
  for (const RowList& runs : group_rows(rows, {})) newest.push_back(runs.back());
  return newest;
}

std::vector<Rerun> find_reruns(const RowList& rows) {
  std::vector<Rerun> reruns;
  for (const RowList& same : group_by(rows, [](const Row& row) { return row_key(row); })) {
    if (same.size() > 1) reruns.push_back({*same.front(), *same.back()});
  }
  return reruns;
}

Table facts_of(std::span<const Row> rows) {
  Table facts;
  for (const auto& fact : {file_column, column::hardware, column::toolchain, column::commit}) {
    std::set<std::string> seen{""};
    std::vector<std::string> values;
    for (const Row& row : rows) {
      if (seen.insert(row[fact]).second) values.push_back(row[fact]);
    }
    if (!values.empty()) {
      facts.push_back({fact.name == file_column.name ? "files" : fact.name, join(values, ", ")});
    }
  }
  return facts;
}

}  // namespace

Series& Chart::series_named(const std::string& name, Look look) {
  const auto found = std::ranges::find(series, name, &Series::name);
  return found != series.end() ? *found : series.emplace_back(Series{name, {}, look});
}

std::vector<RowList> group_rows(const RowList& rows, std::span<const std::string> free_axes) {
  const std::vector<std::string> names = axis_names_but(free_axes);
  return group_by(rows,
                  [&](const Row& row) { return row[column::hardware] + row_key(row, {}, names); });
}

Report make_report(std::span<const Path> inputs) {
  Report report = read_inputs(inputs);
  const auto is_replay = [](const Row& row) { return row[column::phase] == Phase::replay; };
  const RowList replays = rows_where(list_of(report.rows), is_replay);
  const RowList sweeps = rows_where(list_of(report.rows), std::not_fn(is_replay));
  const std::vector<Rerun> reruns = find_reruns(sweeps);
  const RowList current = reruns.empty() ? sweeps : newest_rows(sweeps);
  const RowList timed = rows_where(current, [](const Row& row) {
    return is_timed(row) && row[column::phase] != Phase::append && row[column::tokens_per_s] > 0;
  });

  report.facts = facts_of(report.rows);
  for (const RowList& rows : {current, replays}) {
    for (const Row* row : rows) report.counts.add(*row);
  }
  const Section serving = serving_section(replays);
  report.sections = {sweeps.empty() ? serving : choice_section(timed),
                     failure_section(current, replays),
                     throughput_section(timed),
                     layout_section(timed),
                     roofline_section(timed),
                     error_section(current),
                     change_section(reruns),
                     sweeps.empty() ? Section{} : serving};
  if (report.counts.wrong > 0) std::swap(report.sections[0], report.sections[1]);
  std::erase_if(report.sections, [](const Section& section) { return section.empty(); });
  return report;
}

}  // namespace attnlab
