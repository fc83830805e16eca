#pragma once

#include "bench/report/section.h"

namespace attnlab {

/// Latency against throughput, from the rows of `replay`.
Section serving_section(std::span<const Row> replays);

}  // namespace attnlab
