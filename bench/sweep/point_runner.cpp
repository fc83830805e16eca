#include "bench/sweep/point_runner.h"

namespace attnlab {

// Planning the smallest step makes a kernel read its tuning options.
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

std::vector<Row> make_rows(const Point& point, const std::vector<PhaseResult>& results,
                           const Provenance& provenance, MachineLimits& machine) {
  std::vector<Row> rows;
  for (const PhaseResult& result : results) {
    const Limits limits =
        result.seconds.empty() ? Limits{} : machine.of(point, result.phase, provenance.device.kind);
    rows.push_back(make_row(point, result, provenance, limits));
  }
  return rows;
}

void CatalogRunner::require_runnable(const Point& point) {
  require_valid_tuning(catalog_.open(point.kernel), point);
}

std::vector<Row> CatalogRunner::run(const Point& point, const MeasureOptions& options) {
  return make_rows(point, results_of(point, options), {device_of(point.kernel), options.seed},
                   limits_);
}

DeviceInfo CatalogRunner::device_of(const KernelChoice& choice) try {
  return catalog_.open(choice).device().info();
} catch (const Unsupported&) {
  return {};
}

std::vector<PhaseResult> CatalogRunner::results_of(Point point, MeasureOptions options) try {
  point.run.cache.seed = options.seed;
  options.strict = strict_;
  return measure(catalog_.open(point.kernel), point, options);
} catch (const Unsupported& error) {
  return unmeasured(point, Status::skipped, error.what());
}

}  // namespace attnlab
