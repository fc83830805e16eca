#include "bench/gate/paired.h"
#include "bench/sweep/sweep.h"
#include "python/src/bindings.h"
#include "python/src/calls.h"
#include "scenarios/scenario.h"

namespace attnlab::python {
namespace {

/// Rows of a Python function, which may have moved its arrays to a GPU.
class AdapterRunner final : public PointRunner {
 public:
  explicit AdapterRunner(const nb::object& adapter)
      : gpu_(nb::cast<std::optional<std::string>>(adapter.attr("gpu_name"))),
        kernel_(make_python_kernel(adapter, original_features & ~Features{ATTNLAB_KV_DTYPE})) {}

  KernelChoice complete(const KernelChoice& /*choice*/) override {
    return {kernel_->info().name, gpu_ ? DeviceKind::gpu : DeviceKind::cpu};
  }

  void require_runnable(const Point& /*point*/) override {}

  std::vector<Row> run(const Point& point, const MeasureOptions& options) override {
    std::vector<Row> rows = make_rows(point, measure(*kernel_, point, options),
                                      {kernel_->device().info(), options.seed}, limits_);
    for (Row& row : rows) {
      row.erase(column::workspace_bytes);  // the function's own is unknown
      if (!gpu_) continue;
      row.set(column::hardware, *gpu_);
      for (const auto& limit : {column::pct_of_limit, column::peak_gflops, column::peak_gb_per_s}) {
        row.erase(limit);
      }
    }
    return rows;
  }

 private:
  std::optional<std::string> gpu_;
  std::unique_ptr<Kernel> kernel_;
  MachineLimits limits_;
};

/// Each row has every column, in the order of the file.
nb::list sweep(const nb::object& adapter, const std::optional<std::string>& scenario,
               const Settings& axes, const std::optional<std::string>& output, int64_t seed) {
  Grid flags;
  for (const auto& [name, list] : axes) set_axis(flags, find_axis(name), list);
  const std::vector<Point> points =
      expand(scenario ? load_scenario(*scenario).grids : std::vector{Grid{}}, flags);
  const SweepOptions options{.output = output, .quiet = true, .measure = {.seed = seed}};
  if (scenario && output) require_distinct(*scenario, *output);

  // The GIL stays held: the timer and the devices serve one sweep at a time.
  const InterruptionPoint point(check_signals);
  std::unique_ptr<PointRunner> runner = std::make_unique<CatalogRunner>();
  if (!adapter.is_none()) runner = std::make_unique<AdapterRunner>(adapter);
  const std::vector<AnyColumn> columns = columns_of(of_sweep);
  nb::list rows;
  for (const Row& row : run_sweep(points, *runner, options)) {
    const nb::dict cells;
    for (const AnyColumn& each : columns) cells[each.name.c_str()] = row.text(each);
    rows.append(cells);
  }
  return rows;
}

nb::tuple time_pairs(const nb::object& time_pair, double margin) {
  const auto time = [&](const PairRequest& request) {
    const auto [baseline, candidate] =
        nb::cast<std::pair<double, double>>(time_pair(request.baseline_first));
    return PairTimes{baseline, candidate};
  };
  const PairedResult result = judge_pairs(1, {}, time, {.margin = margin}).rows.at(0);
  return nb::make_tuple(std::string(name_of(result.verdict)), result.ratio, result.interval.low,
                        result.interval.high, result.times.baseline, result.times.candidate,
                        result.pairs);
}

}  // namespace

void bind_timing(nb::module_& module) {
  module.def("sweep", sweep, nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg().none(),
             nb::arg());
  module.def("time_pairs", time_pairs);
}

}  // namespace attnlab::python
