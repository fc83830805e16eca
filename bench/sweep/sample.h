#pragma once

#include <set>

#include "bench/sweep/workload.h"

namespace attnlab {

enum class Verify { sample, full };

/// The tokens of a phase that are verified: all where that is cheap or asked for, and otherwise the
/// edges of the phase, its chunks, pages and mask, and a seeded draw from the rest.
class Sample {
 public:
  Sample(const Point& point, Phase phase, Verify verify, int64_t seed);

  /// Those among `count` positions of a request, in order.
  std::vector<int64_t> positions(RequestId request, int64_t first, int64_t count) const;

 private:
  bool everything_ = false;
  std::set<std::pair<RequestId, int64_t>> chosen_;
};

}  // namespace attnlab
