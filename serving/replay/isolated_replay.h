// A replay in a worker process, where a plugin may crash, hang or print without harm.
#pragma once

#include "bench/worker/worker.h"
#include "serving/replay/replay_grid.h"

namespace attnlab {

/// Like replay_here. A crash makes the row wrong, and so does a step that takes `timeout_seconds`.
Row replay_in(Worker& worker, double timeout_seconds, const ReplayJob& job,
              const ReplayProgress& report);

/// The worker's side.
MoreOperations replay_operations();

}  // namespace attnlab
