// Rivals in different shards never meet. So every shard also times one point that all agree on, the
// yardstick, and rows of different shards are compared through it.
#pragma once

#include "bench/results/standing.h"

namespace attnlab {

/// `place` tells which of the workload's points the yardstick is.
void set_yardstick(Row& row, size_t place, const Slowdown& slowdown);

/// Ranks anew the rivals that come from several runs. Where they share no yardstick, or their
/// hardware differs, they lose their standings. Returns the number of such rows.
int64_t rank_across_runs(std::span<Row> rows);

}  // namespace attnlab
