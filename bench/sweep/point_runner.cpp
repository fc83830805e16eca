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

std::vector<Row> make_rows(const Point& point, std::vector<PhaseResult> results,
                           const Provenance& provenance, MachineLimits& machine) {
  const DeviceKind device = provenance.device.kind;
  // A Python function may work on a GPU that attnlab cannot measure.
  const bool has_limits = point.kernel.device == device;
  std::vector<Row> rows;
  for (PhaseResult& result : results) {
    std::optional<Limits> limits;
    if (has_limits) machine.reject_if_too_fast(point, device, result);
    if (has_limits && !result.seconds.empty()) limits = machine.of(point, result.phase, device);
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

Features CatalogRunner::features_of(const KernelChoice& choice) try {
  return catalog_.open(choice).info().features;
} catch (const Unsupported&) {
  return 0;
}

std::vector<PhaseResult> CatalogRunner::results_of(Point point, MeasureOptions options) try {
  point.run.cache.seed = options.seed;
  options.strict = strict_;
  return measure(catalog_.open(point.kernel), point, options, memo_);
} catch (const Unsupported& error) {
  return unmeasured(point, Status::skipped, error.what());
}

}  // namespace attnlab
