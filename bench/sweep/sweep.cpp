#include "bench/sweep/sweep.h"

#include <algorithm>
#include <set>

#include "bench/results/results_file.h"
#include "bench/sweep/progress.h"

namespace attnlab {
namespace {

class Sweep {
 public:
  Sweep(ShardPlan plan, PointRunner& runner, const SweepOptions& options)
      : plan_(std::move(plan)),
        runner_(runner),
        options_(options),
        writer_(of_sweep, options.output, options.resume) {
    for (const Row& row : writer_.earlier_rows()) {
      require_same_shard(row);
      finished_[row_key(row)] = row;
    }
  }

  std::vector<Row> run() {
    std::vector<Point> pending;
    std::vector<Row> headings;
    double total_cost = 0;
    for (const Point& point : plan_.points) {
      if (rows_of(point).size() == phases_of(point).size()) continue;
      pending.push_back(point);
      headings.emplace_back(to_settings(point));
      total_cost += rough_cost(point);
    }
    const std::vector<std::string> labels = distinguishing_labels(headings);
    Progress progress(pending.size(), total_cost, options_.quiet);
    if (options_.resume) {
      progress.note(fmt::format("{} of {} points are done already",
                                plan_.points.size() - pending.size(), plan_.points.size()));
    }
    if (plan_.points.empty()) write({});
    for (size_t i = 0; i < pending.size(); ++i) {
      progress.begin(labels[i]);
      for (const Row& row : run_point(pending[i])) {
        if (row[column::status] != Status::wrong) continue;
        progress.note(fmt::format("wrong {} {}: {}", row.text(column::phase), labels[i],
                                  row[column::reason]));
      }
      progress.finish(rough_cost(pending[i]));
    }

    std::vector<Row> all;
    for (const Point& point : plan_.points)
      std::ranges::move(rows_of(point), std::back_inserter(all));
    return all;
  }

 private:
  /// Another shard's rows would spoil the count by which `merge` finds gaps.
  void require_same_shard(const Row& row) const {
    if (!options_.shard) return;
    for (const auto& [name, value] : plan_.stamp) {
      if (row.cell(name) == value) continue;
      throw BadInput("cannot resume {}: its {} is '{}', and this run's is '{}'",
                     options_.output.value_or("").string(), name, row.cell(name), value);
    }
  }

  std::vector<Row> rows_of(const Point& point) const {
    std::vector<Row> rows;
    for (const Phase phase : phases_of(point)) {
      const auto found = finished_.find(row_key(row_heading(to_settings(point), phase)));
      if (found != finished_.end()) rows.push_back(found->second);
    }
    return rows;
  }

  /// Returns the rows that are new.
  std::vector<Row> run_point(const Point& point) {
    std::vector<Row> rows = runner_.run(point, options_.measure);
    for (Row& row : rows) {
      for (const auto& [name, value] : plan_.stamp) row.set_cell(name, value);
    }
    std::erase_if(rows,
                  [&](const Row& row) { return !finished_.try_emplace(row_key(row), row).second; });
    write(rows);
    return rows;
  }

  void write(std::span<const Row> rows) {
    if (options_.output || !options_.quiet) writer_.write(rows);
  }

  ShardPlan plan_;
  PointRunner& runner_;
  const SweepOptions& options_;
  ResultsWriter writer_;
  std::map<std::string, Row> finished_;
};

}  // namespace

std::vector<Point> prepare_points(std::vector<Point> points, PointRunner& runner, int64_t seed) {
  std::set<std::string> seen;
  std::vector<Point> distinct;
  std::string obstacle;
  bool any_can_run = false;
  for (Point& point : points) {
    point.kernel = runner.complete(point.kernel);
    point.run.cache.seed = seed;
    if (!seen.insert(row_key(to_settings(point))).second) continue;
    memory_need(point);
    try {
      runner.require_runnable(point);
      any_can_run = true;
    } catch (const Unsupported& error) {
      obstacle = error.what();
    }
    distinct.push_back(std::move(point));
  }
  if (!any_can_run) throw Unsupported("{}", obstacle);
  return distinct;
}

std::vector<Row> run_sweep(std::vector<Point> points, PointRunner& runner,
                           const SweepOptions& options) {
  points = prepare_points(std::move(points), runner, options.measure.seed);
  ShardPlan plan =
      options.shard ? plan_shard(points, *options.shard) : ShardPlan{std::move(points)};
  return Sweep(std::move(plan), runner, options).run();
}

}  // namespace attnlab
