#include "bench/gate/paired.h"
#include "bench/results/standing.h"
#include "bench/sweep/sweep.h"
#include "core/support/integer.h"
#include "python/src/bindings.h"
#include "python/src/calls.h"
#include "scenarios/scenario.h"

namespace attnlab::python {
namespace {

/// What a function gets from a model or from a scenario of the first release.
constexpr Features usual_features = original_features & ~Features{ATTNLAB_KV_DTYPE};

Features features_for(const Settings& axes) {
  const bool converts =
      axes.contains("kv_dtype") || axes.contains("k_scale") || axes.contains("v_scale");
  return (converts ? original_features : usual_features) | later_terms | format_features;
}

/// Rows of a Python function, which may have moved its arrays to a GPU.
class AdapterRunner final : public PointRunner {
 public:
  AdapterRunner(const nb::object& adapter, std::vector<std::string> knobs, const Settings& axes)
      : knobs_(std::move(knobs)),
        gpu_(nb::cast<std::optional<std::string>>(adapter.attr("gpu_name"))),
        kernel_(make_python_kernel(adapter, features_for(axes))) {}

  KernelChoice complete(const KernelChoice& /*choice*/) override {
    const DeviceKind kind = kernel_->device().info().kind;
    return {kernel_->info().name, gpu_ && kind == DeviceKind::cpu ? DeviceKind::gpu : kind};
  }

  void require_runnable(const Point& /*point*/) override {}

  std::vector<Row> run(const Point& point, const MeasureOptions& options) override {
    std::vector<Row> rows = make_rows(point, measure(*kernel_, point, options, memo_),
                                      {kernel_->device().info(), options.seed}, limits_);
    for (Row& row : rows) {
      row.erase(column::workspace_bytes);  // the function's own is unknown
      if (kernel_->device().info().kind == DeviceKind::emulator) {
        for (const char* from_ptxas : {"registers", "spill_bytes"}) row.set_cell(from_ptxas, "");
      }
      if (gpu_) row.set(column::hardware, *gpu_);
      for (const std::string& knob : knobs_) row.set_cell(knob, point.run.kernel.tuning.at(knob));
    }
    return rows;
  }

 private:
  std::vector<std::string> knobs_;
  std::optional<std::string> gpu_;
  std::unique_ptr<Kernel> kernel_;
  MachineLimits limits_;
  Memo memo_;
};

/// A file's headings are read in any case.
void require_free_names(std::span<const std::string> knobs) {
  std::vector<std::string> taken = names_of(columns_of(of_sweep));
  for (const std::string& knob : knobs) {
    if (std::ranges::count(taken, lower_case(knob)) > 0)
      throw BadInput("the axis {} needs another name: the results have such a column", knob);
    taken.push_back(lower_case(knob));
  }
}

void warn(const std::string& note) {
  if (PyErr_WarnEx(PyExc_UserWarning, one_line(note).c_str(), 2) != 0) throw nb::python_error();
}

/// The rows, each with every column in the order of the file, and any doubt about their ties.
nb::tuple sweep(const nb::object& adapter, const std::optional<std::string>& scenario,
                const Settings& axes, const std::vector<std::string>& knobs,
                const std::optional<std::string>& output, int64_t seed,
                std::optional<int64_t> repeats) {
  require_free_names(knobs);
  require_range("repeats", repeats.value_or(1), 1, max_repeats);
  Grid flags;
  for (const auto& [name, list] : axes) set_axis(flags, find_axis(name), list);
  CatalogRunner own_kernels;
  std::optional<AdapterRunner> adapted;
  if (!adapter.is_none()) adapted.emplace(adapter, knobs, axes);
  const auto features_of = [&](const KernelChoice& choice) {
    return adapted ? usual_features : own_kernels.features_of(choice);
  };
  const std::vector<Point> points = expand(
      scenario ? load_scenario(*scenario).grids : std::vector{Grid{}}, flags, {features_of, warn});
  const SweepOptions options{.output = output,
                             .quiet = true,
                             .measure = {.seed = seed, .repeats = repeats},
                             .more_columns = knobs};
  if (scenario && output) require_distinct(*scenario, *output);

  // The GIL stays held: the timer and the devices serve one sweep at a time.
  const InterruptionPoint point(check_signals);
  PointRunner& runner = adapted ? static_cast<PointRunner&>(*adapted) : own_kernels;
  std::vector<std::string> columns = names_of(columns_of(of_sweep));
  columns.insert(columns.end(), knobs.begin(), knobs.end());
  const std::vector<Row> results = run_sweep(points, runner, options);
  nb::list rows;
  for (const Row& row : results) {
    const nb::dict cells;
    for (const std::string& name : columns) cells[name.c_str()] = row.cell(name);
    rows.append(cells);
  }
  return nb::make_tuple(rows, doubt_about_ties(list_of(results)));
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
  module.def("sweep", sweep, nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg(), nb::arg().none());
  module.def("axis_names", [] { return axis_names(); });
  module.def("time_pairs", time_pairs);
}

}  // namespace attnlab::python
