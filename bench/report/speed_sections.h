// The sections on speed. Each takes the timed prefill and decode rows, and is empty if they have
// nothing to say on its subject.
#pragma once

#include "bench/report/section.h"

namespace attnlab {

/// Throughput against chunk size and batch size.
Section throughput_section(std::span<const Row> timed);

/// The cost of each cache kind, layout, page size and stride.
Section layout_section(std::span<const Row> timed);

Section roofline_section(std::span<const Row> timed);

}  // namespace attnlab
