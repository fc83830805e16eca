// What turns a point into rows: one kernel, the catalog's, or a worker process (worker/worker.h).
#pragma once

#include "bench/sweep/phase_row.h"
#include "kernels/catalog.h"

namespace attnlab {

class PointRunner {
 public:
  virtual ~PointRunner() = default;

  /// Fills in the kernel and the device. Throws BadInput for an unknown name.
  virtual KernelChoice complete(const KernelChoice& choice) = 0;
  /// Throws BadInput for bad tuning options, and Unsupported if the device is missing.
  virtual void require_runnable(const Point& point) = 0;
  /// A row for each of phases_of(point), whatever the kernel does. The point's kernel is complete.
  virtual std::vector<Row> run(const Point& point, const MeasureOptions& options) = 0;
};

/// Throws BadInput unless the kernel takes the point's tuning options.
void require_valid_tuning(const Kernel& kernel, const Point& point);

/// A row for each result.
std::vector<Row> make_rows(const Point& point, std::vector<PhaseResult> results,
                           const Provenance& provenance, MachineLimits& machine);

/// Runs each point on the kernel that it names, in this process.
class CatalogRunner final : public PointRunner {
 public:
  /// `strict` is as in MeasureOptions.
  explicit CatalogRunner(const std::optional<Path>& plugin = std::nullopt, bool strict = false)
      : catalog_(plugin), strict_(strict) {}

  KernelChoice complete(const KernelChoice& choice) override { return catalog_.complete(choice); }
  void require_runnable(const Point& point) override;
  std::vector<Row> run(const Point& point, const MeasureOptions& options) override;

  const Kernel& open(const KernelChoice& choice) { return catalog_.open(choice); }
  /// Empty where the device is missing.
  DeviceInfo device_of(const KernelChoice& choice);
  /// None where the device is missing.
  Features features_of(const KernelChoice& choice);
  /// What `run` makes its rows from.
  std::vector<PhaseResult> results_of(Point point, MeasureOptions options);

 private:
  Catalog catalog_;
  bool strict_;
  MachineLimits limits_;
  Memo memo_;
};

}  // namespace attnlab
