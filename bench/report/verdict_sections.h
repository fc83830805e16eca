// The sections that judge: what to choose, what failed, how exact it was, and what has changed.
#pragma once

#include "bench/report/section.h"

namespace attnlab {

/// From the timed prefill and decode rows.
Section choice_section(std::span<const Row> timed);

Section failure_section(std::span<const Row> sweeps, std::span<const Row> replays);

/// Error against the bound.
Section error_section(std::span<const Row> rows);

/// A row that was run more than once, as the first and the last file have it.
struct Rerun {
  Row before, after;
};

Section change_section(std::span<const Rerun> reruns);

}  // namespace attnlab
