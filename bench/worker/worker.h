// A process in which a kernel may crash or hang without harm. Worker runs a sweep's points in one,
// and IsolatedSubject a check's cases.
#pragma once

#include <optional>
#include "bench/sweep/point_runner.h"
#include "bench/worker/protocol.h"
#include "core/formats/file.h"
#include "core/support/child_process.h"

namespace attnlab {

inline constexpr double default_timeout_seconds = 300;

struct WorkerOptions {
  Path program = this_program();
  std::optional<Path> plugin;
  bool strict = false;
  double timeout_seconds = default_timeout_seconds;  ///< for one point, or one small case
};

class WorkerProcess {
 public:
  explicit WorkerProcess(WorkerOptions options) : options_(std::move(options)) {}

  const WorkerOptions& options() const { return options_; }

  /// Starts a process in place of any other, and returns its reply to `hello`. Throws what the
  /// worker threw, or ChildDied.
  WorkerReply start();
  /// A kernel that went wrong may have damaged the process, or its GPU context.
  void stop() { process_.reset(); }

  /// Starts a process if there is none. Throws like `start`, and stops it after a KernelFailure.
  WorkerReply ask(const WorkerRequest& request, double seconds);

 private:
  WorkerOptions options_;
  std::optional<ChildProcess> process_;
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
  std::string name() const { return process_.options().plugin.value_or(hello_.commit); }

  // For operations that another module defines.
  WorkerRequest request_for(const char* op, const Point& point,
                            const MeasureOptions& options) const;
  WorkerReply ask(const WorkerRequest& request) {
    return process_.ask(request, process_.options().timeout_seconds);
  }
  void stop() { process_.stop(); }
  DeviceInfo device_of(const KernelChoice& choice);
  Features features_of(const KernelChoice& choice) { return resolve(choice).features; }

 private:
  const WorkerReply& resolve(const KernelChoice& choice);

  WorkerProcess process_;
  WorkerReply hello_;
  std::map<Settings, WorkerReply> resolved_;
};

/// Answers a request about a point, if it knows the operation.
using MoreOperations =
    std::function<std::optional<WorkerReply>(const WorkerRequest& request, const Point& point,
                                             const MeasureOptions& options, CatalogRunner& runner)>;

/// `attnlab gate-worker`: answers the requests of protocol.h until its driver goes away.
void serve_as_worker(const std::optional<Path>& plugin, bool strict, const MoreOperations& more);

}  // namespace attnlab
