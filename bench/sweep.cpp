#include "bench/sweep.h"

#include <algorithm>
#include <set>

#include "bench/catalog.h"
#include "bench/progress.h"
#include "bench/results_file.h"

namespace attnlab {
namespace {

std::string point_key(const Point& point) { return row_key(row_heading(point, Phase::append)); }

/// Planning the smallest step makes a kernel read its tuning options.
void require_valid_tuning(const Kernel& kernel, const Point& point) try {
  if (point.run.kernel.tuning.empty()) return;
  const Problem problem{.layer = point.layer,
                        .pages = cache_for(point).layout,
                        .sequences = {{.q_len = 1, .kv_len = 1, .append_len = 1}},
                        .table_width = 1,
                        .options = point.run.kernel};
  kernel.plan(problem);
} catch (const KernelFailure& error) {
  throw BadInput("{}", error.what());
} catch (const Unsupported&) {  // its rows will say so
}

/// Fills in each point's kernel, device and seed, drops repeats, and finds all bad input.
void prepare(std::vector<Point>& points, Catalog& catalog, int64_t seed) {
  std::set<std::string> seen;
  std::vector<Point> distinct;
  std::string obstacle;
  bool any_can_run = false;
  for (Point& point : points) {
    point.kernel = catalog.complete(point.kernel);
    point.run.cache.seed = seed;
    if (catalog.is_from_plugin(point.kernel.name)) point.run.cache.filler = Filler::large;
    if (!seen.insert(point_key(point)).second) continue;
    memory_need(point);
    try {
      require_valid_tuning(catalog.open(point.kernel), point);
      any_can_run = true;
    } catch (const Unsupported& error) {
      obstacle = error.what();
    }
    distinct.push_back(std::move(point));
  }
  if (!any_can_run) throw Unsupported("{}", obstacle);
  points = std::move(distinct);
}

/// In seconds on a small CPU. Only the ratios between points matter.
double rough_cost(const Point& point) {
  Effort effort = rough_effort(point, Phase::prefill);
  effort += rough_effort(point, Phase::decode);
  const double appended = static_cast<double>(point.batch) * static_cast<double>(point.length()) *
                          kv_bytes_per_token(point.layer);
  return 1 + effort.flops / 5e10 + effort.kv_bytes / 1e10 + appended / 1e9;
}

class Sweep {
 public:
  explicit Sweep(const SweepOptions& options) : options_(options), catalog_(options.plugin) {}

  std::vector<Row> run(std::vector<Point> points) {
    prepare(points, catalog_, options_.measure.seed);
    ResultsWriter writer(options_.output, options_.resume);
    for (const Row& row : writer.earlier_rows()) finished_[row_key(row)] = row;

    std::vector<Point> pending;
    std::vector<Row> headings;
    double total_cost = 0;
    for (const Point& point : points) {
      if (rows_of(point).size() == phases_of(point).size()) continue;
      pending.push_back(point);
      headings.push_back(to_settings(point));
      total_cost += rough_cost(point);
    }
    const std::vector<std::string> labels = distinguishing_labels(headings);
    Progress progress(pending.size(), total_cost);
    if (options_.resume) {
      progress.note(fmt::format("{} of {} points are done already", points.size() - pending.size(),
                                points.size()));
    }
    for (size_t i = 0; i < pending.size(); ++i) {
      progress.begin(labels[i]);
      std::vector<Row> rows = run_point(pending[i]);
      std::erase_if(
          rows, [&](const Row& row) { return !finished_.try_emplace(row_key(row), row).second; });
      writer.write(rows);
      for (const Row& row : rows) {
        if (cell(row, "status") != "wrong") continue;
        progress.note(
            fmt::format("wrong {} {}: {}", cell(row, "phase"), labels[i], cell(row, "reason")));
      }
      progress.finish(rough_cost(pending[i]));
    }

    std::vector<Row> all;
    for (const Point& point : points) std::ranges::move(rows_of(point), std::back_inserter(all));
    return all;
  }

 private:
  std::vector<Row> rows_of(const Point& point) const {
    std::vector<Row> rows;
    for (const Phase phase : phases_of(point)) {
      const auto found = finished_.find(row_key(row_heading(point, phase)));
      if (found != finished_.end()) rows.push_back(found->second);
    }
    return rows;
  }

  std::vector<Row> run_point(const Point& point) {
    MeasureOptions options = options_.measure;
    if (catalog_.is_from_plugin(point.kernel.name) && !options_.strict)
      options.tolerance = Tolerance::lenient;
    Provenance provenance{.seed = options.seed};
    std::vector<PhaseResult> results;
    try {
      const Kernel& kernel = catalog_.open(point.kernel);
      provenance.device = kernel.device().info();
      results = measure(kernel, point, options);
    } catch (const Unsupported& error) {
      results = unmeasured(point, Status::skipped, error.what());
    }
    std::vector<Row> rows;
    for (const PhaseResult& result : results) {
      const Limits limits =
          result.seconds.empty() ? Limits{} : limits_.of(point, provenance.device.kind);
      rows.push_back(make_row(point, result, provenance, limits));
    }
    return rows;
  }

  const SweepOptions& options_;
  Catalog catalog_;
  MachineLimits limits_;
  std::map<std::string, Row> finished_;
};

}  // namespace

Tally run_sweep(std::vector<Point> points, const SweepOptions& options) {
  const std::vector<Row> rows = Sweep(options).run(std::move(points));
  fmt::print(stderr, "\n{}", summarise(rows));
  return tally(rows);
}

}  // namespace attnlab
