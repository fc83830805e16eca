#include "bench/sweep/sweep.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "bench/results/results_file.h"
#include "bench/results/standing.h"
#include "bench/sweep/rival_points.h"

namespace attnlab {
namespace {

std::string key_of(const Point& point, Phase phase) {
  return row_key(row_heading(to_settings(point), phase));
}

class Sweep {
 public:
  Sweep(std::vector<Point> points, PointRunner& runner, const SweepOptions& options)
      : all_points_(std::move(points)),
        plan_(options.shard ? plan_shard(all_points_, *options.shard) : ShardPlan{all_points_}),
        runner_(runner),
        options_(options),
        writer_(of_sweep, options.output, options.resume, options.more_columns) {
    for (const Row& row : writer_.earlier_rows()) {
      require_same_shard(row);
      if (finished_.insert_or_assign(row_key(row), row).second) file_order_.push_back(row_key(row));
    }
    written_ = file_order_.size();
    for (const Point& point : plan_.points) {
      for (const Phase phase : phases_of(point)) {
        if (!finished_.contains(key_of(point, phase))) file_order_.push_back(key_of(point, phase));
      }
    }
  }

  std::vector<Row> run() {
    const std::vector<RivalGroup> workloads = unfinished_workloads();
    size_t points = 0;
    double cost = 0;
    for (const RivalGroup& workload : workloads) {
      points += workload.own.size();
      cost += cost_of(workload);
    }
    Progress progress(points, cost, options_.quiet);
    if (options_.resume) {
      progress.note(fmt::format(
          "{} of {} points are done already",
          std::ranges::count_if(plan_.points, [&](const Point& point) { return is_done(point); }),
          plan_.points.size()));
    }
    if (plan_.points.empty()) write({});
    for (const RivalGroup& workload : workloads) {
      keep(run_workload(workload, runner_, options_.measure, finished_, progress));
    }
    if (!is_in_order_) writer_.rewrite(finished_rows());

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
      const auto found = finished_.find(key_of(point, phase));
      if (found != finished_.end()) rows.push_back(found->second);
    }
    return rows;
  }

  bool is_done(const Point& point) const {
    return rows_of(point).size() == phases_of(point).size();
  }

  std::vector<Row> finished_rows() const {
    std::vector<Row> rows;
    for (const std::string& key : file_order_) {
      if (finished_.contains(key)) rows.push_back(finished_.at(key));
    }
    return rows;
  }

  /// Finished points with times take part again, since new ones can only be ranked beside them.
  std::vector<RivalGroup> unfinished_workloads() const {
    std::vector<RivalGroup> workloads = split_into_workloads(all_points_, plan_.points);
    std::erase_if(workloads, [&](RivalGroup& workload) {
      std::erase_if(workload.own, [&](size_t place) {
        const Point& point = workload.points[place];
        return is_done(point) && std::ranges::none_of(rows_of(point), is_timed);
      });
      return std::ranges::all_of(workload.own,
                                 [&](size_t place) { return is_done(workload.points[place]); });
    });
    label_and_budget(workloads);
    return workloads;
  }

  /// A finished row keeps its figures and takes the new standing, unless it now proves wrong.
  void keep(std::vector<std::vector<Row>> rows_by_point) {
    std::vector<Row> fresh;
    bool changes_a_row = false;
    for (Row& row : rows_by_point | std::views::join) {
      for (const auto& [name, value] : plan_.stamp) row.set_cell(name, value);
      const auto [kept, is_new] = finished_.try_emplace(row_key(row), row);
      if (is_new) fresh.push_back(row);
      if (is_new || !is_timed(kept->second)) continue;
      const Row before = kept->second;
      if (row[column::status] == Status::wrong) kept->second = row;
      copy_standing(row, kept->second);
      changes_a_row = changes_a_row || kept->second != before;
    }
    if (!writer_.can_rewrite()) return write_those_in_order();
    for (const Row& row : fresh)
      is_in_order_ = is_in_order_ && row_key(row) == file_order_[written_++];
    if (changes_a_row) return writer_.rewrite(finished_rows());
    write(fresh);
  }

  /// The rows of workloads may lie between each other, and a stream cannot be sorted afterwards.
  void write_those_in_order() {
    std::vector<Row> rows;
    for (; written_ < file_order_.size() && finished_.contains(file_order_[written_]); ++written_)
      rows.push_back(finished_.at(file_order_[written_]));
    write(rows);
  }

  void write(std::span<const Row> rows) {
    if (options_.output || !options_.quiet) writer_.write(rows);
  }

  std::vector<Point> all_points_;
  ShardPlan plan_;
  PointRunner& runner_;
  const SweepOptions& options_;
  ResultsWriter writer_;
  FinishedRows finished_;
  std::vector<std::string> file_order_;  ///< the keys of earlier rows, then those of the rest
  size_t written_ = 0;
  bool is_in_order_ = true;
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
  return Sweep(std::move(points), runner, options).run();
}

}  // namespace attnlab
