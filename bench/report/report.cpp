#include "bench/report/report.h"

#include <algorithm>
#include <set>

#include "bench/report/serving_section.h"
#include "bench/report/speed_sections.h"
#include "bench/report/verdict_sections.h"
#include "bench/results/results_file.h"

namespace attnlab {
namespace {

constexpr auto file_column = "results_file";

struct Inputs {
  std::vector<std::string> columns{file_column};
  std::vector<Row> rows;
};

Inputs read_inputs(std::span<const Path> paths) {
  Inputs inputs;
  for (const Path& path : paths) {
    const ResultsTable table = read_results(path);
    if (inputs.rows.size() + table.size() > max_report_rows) {
      throw BadInput("{} takes the report past its limit of {} rows", path.string(),
                     max_report_rows);
    }
    adopt_columns(inputs.columns, table);
    for (Row& row : table.rows()) {
      inputs.rows.emplace_back(std::move(row))[file_column] = path.string();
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
  for (const std::string column : {file_column, "hardware", "toolchain", "commit"}) {
    std::set<std::string> seen{""};
    std::vector<std::string> values;
    for (const Row& row : rows) {
      if (seen.insert(cell(row, column)).second) values.push_back(cell(row, column));
    }
    if (!values.empty()) {
      facts.push_back({column == file_column ? "files" : column, join(values, ", ")});
    }
  }
  return facts;
}

Table table_of(const Inputs& inputs) {
  Table table{inputs.columns};
  for (const Row& row : inputs.rows) {
    std::vector<std::string>& line = table.emplace_back();
    for (const std::string& column : inputs.columns) line.push_back(cell(row, column));
  }
  return table;
}

}  // namespace

Report make_report(std::span<const Path> inputs) {
  const Inputs all = read_inputs(inputs);
  std::vector<Row> sweeps, replays, timed;
  for (const Row& row : all.rows) {
    (cell(row, "phase") == "replay" ? replays : sweeps).push_back(row);
  }
  const std::vector<Rerun> reruns = find_reruns(sweeps);
  const std::vector<Row> current = newest_rows(sweeps);
  std::ranges::copy_if(current, std::back_inserter(timed), [](const Row& row) {
    return cell(row, "status") == "ok" && cell(row, "phase") != "append" &&
           number(row, "time_us") > 0 && number(row, "tokens_per_s") > 0;
  });

  Report report{tally(current), facts_of(all.rows), {}, table_of(all)};
  for (const Row& row : replays) report.counts.add(cell(row, "status"));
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
