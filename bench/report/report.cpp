#include "bench/report/report.h"

#include <algorithm>
#include <set>

#include "bench/results/results_file.h"

namespace attnlab {
namespace {

/// Only the report has it.
const Column<std::string> file_column{{"results_file"}};

struct Inputs {
  std::vector<std::string> columns{file_column.name};
  std::vector<Row> rows;
};

Inputs read_inputs(std::span<const Path> paths) {
  Inputs inputs;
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
std::vector<Row> newest_rows(std::span<const Row> rows) {
  std::vector<Row> newest;
  for (std::vector<Row>& runs : group_rows(rows, {})) newest.push_back(std::move(runs.back()));
  return newest;
}

std::vector<Rerun> find_reruns(std::span<const Row> rows) {
  std::map<std::string, std::vector<const Row*>> runs;
  for (const Row& row : rows) runs[row_key(row)].push_back(&row);
  std::vector<Rerun> reruns;
  for (const auto& [key, same] : runs) {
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

Table table_of(const Inputs& inputs) {
  Table table{inputs.columns};
  for (const Row& row : inputs.rows) {
    std::vector<std::string>& line = table.emplace_back();
    for (const std::string& name : inputs.columns) line.push_back(row.cell(name));
  }
  return table;
}

}  // namespace

Series& Chart::series_named(const std::string& name, Look look) {
  const auto found = std::ranges::find(series, name, &Series::name);
  return found != series.end() ? *found : series.emplace_back(Series{name, {}, look});
}

std::vector<std::vector<Row>> group_rows(std::span<const Row> rows,
                                         std::span<const std::string> free_axes) {
  std::map<std::string, size_t> places;
  std::vector<std::vector<Row>> groups;
  for (const Row& row : rows) {
    const std::string key = row[column::hardware] + row_key(row, free_axes);
    const auto [place, is_new] = places.try_emplace(key, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(row);
  }
  return groups;
}

Report make_report(std::span<const Path> inputs) {
  const Inputs all = read_inputs(inputs);
  std::vector<Row> sweeps, replays, timed;
  for (const Row& row : all.rows) {
    (row[column::phase] == Phase::replay ? replays : sweeps).push_back(row);
  }
  const std::vector<Rerun> reruns = find_reruns(sweeps);
  const std::vector<Row> current = newest_rows(sweeps);
  std::ranges::copy_if(current, std::back_inserter(timed), [](const Row& row) {
    return row[column::status] == Status::ok && row[column::phase] != Phase::append &&
           row[column::time_us] > 0 && row[column::tokens_per_s] > 0;
  });

  Report report{tally(current), facts_of(all.rows), {}, table_of(all)};
  for (const Row& row : replays) report.counts.add(row);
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
