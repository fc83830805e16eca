// A sweep's or a gate's points, run in a worker process.
#pragma once

#include "bench/sweep/point_runner.h"
#include "bench/worker/worker_process.h"

namespace attnlab {

/// Starts a new process whenever it needs one.
class Worker final : public PointRunner {
 public:
  /// Throws BadInput if the program is no worker, or the plugin does not load.
  explicit Worker(WorkerOptions options);

  KernelChoice complete(const KernelChoice& choice) override;
  void require_runnable(const Point& point) override;
  /// A crash or a hang makes the rows wrong.
  std::vector<Row> run(const Point& point, const MeasureOptions& options) override;

  /// Each repeat of each phase, by its name, of a point that `run` has verified. Throws
  /// KernelFailure.
  std::map<std::string, std::vector<double>> time(const Point& point,
                                                  const MeasureOptions& options);

  /// Replaces the process with a new one.
  void restart();

  /// The plugin's path, or else the program's commit.
  std::string name() const { return process_.options().plugin.value_or(hello_.commit); }

 private:
  WorkerReply ask(const WorkerRequest& request) {
    return process_.ask(request, process_.options().timeout_seconds);
  }
  WorkerRequest request_for(const char* op, const Point& point,
                            const MeasureOptions& options) const;
  const WorkerReply& resolve(const KernelChoice& choice);

  WorkerProcess process_;
  WorkerReply hello_;
  std::map<Settings, WorkerReply> resolved_;
};

}  // namespace attnlab
