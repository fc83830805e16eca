// The driver's side of a worker process, in which a kernel may crash or hang without harm.
#pragma once

#include "bench/sweep/point_runner.h"
#include "bench/worker/protocol.h"
#include "core/support/child_process.h"

namespace attnlab {

inline constexpr double default_timeout_seconds = 300;

struct WorkerOptions {
  Path program = this_program();
  std::optional<Path> plugin;
  bool strict = false;
  double timeout_seconds = default_timeout_seconds;  ///< for one point
};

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
  std::string name() const { return options_.plugin ? options_.plugin->string() : hello_.commit; }

 private:
  /// Throws what the worker threw, or ChildDied.
  WorkerReply ask(const WorkerRequest& request);
  WorkerRequest request_for(const char* op, const Point& point,
                            const MeasureOptions& options) const;
  const WorkerReply& resolve(const KernelChoice& choice);

  WorkerOptions options_;
  std::optional<ChildProcess> process_;
  WorkerReply hello_;
  std::map<Settings, WorkerReply> resolved_;
};

}  // namespace attnlab
