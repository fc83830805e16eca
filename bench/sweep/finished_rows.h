// What becomes of a resumed sweep's finished rows when they are timed again beside new rivals.
#pragma once

#include "bench/results/standing.h"

namespace attnlab {

/// By row_key.
using FinishedRows = std::map<std::string, Row>;
/// The finished rows of a contest's rivals.
using EarlierRows = std::map<size_t, const Row*>;

/// The rival that leaves the earlier rows' standings true, if there is one: their best, or the best
/// new one if theirs was cut from the file, provided that no other is certainly faster.
std::optional<size_t> unbeaten_best(const Contest& contest, const EarlierRows& earlier,
                                    const FinishedRows& finished);

/// A warning if the row's stored time is far from what it takes now.
std::optional<std::string> stale_time(const Row& stored, const Row& now);

}  // namespace attnlab
