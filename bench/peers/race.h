// attnlab's kernel against other libraries, each in a worker process of its own.
#pragma once

#include <functional>

#include "bench/worker/worker.h"

namespace attnlab {

struct RaceOptions {
  std::vector<WorkerOptions> peers;
  int rounds = 5;
  /// Gets all the rows so far, after each point.
  std::function<void(std::span<const Row>)> save = [](std::span<const Row>) {};
};

/// A row for each point, peer and attend phase; docs/peers.md explains the columns. Every side is
/// verified before it is timed. Progress goes to standard error.
std::vector<Row> race_peers(const std::vector<Point>& points, const RaceOptions& options);

std::string format_race_table(std::span<const Row> rows);

}  // namespace attnlab
