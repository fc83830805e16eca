// A process in which a kernel may crash or hang without harm. Worker runs a sweep's points in one,
// and IsolatedSubject a check's cases.
#pragma once

#include "bench/worker/protocol.h"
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

}  // namespace attnlab
