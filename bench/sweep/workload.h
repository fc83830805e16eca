// The size of a point's work, from its numbers alone.
#pragma once

#include "bench/results/columns.h"
#include "scenarios/point.h"

namespace attnlab {

/// Those that have tokens. The append phase covers the tokens of the other two.
std::vector<Phase> phases_of(const Point& point);

/// The positions that a phase covers in each request of the batch, and the keys that exist by its
/// end.
Job positions_of(const Point& point, Phase phase);

/// Of all requests together.
double tokens_in(const Point& point, Phase phase);

/// A job for each request, the mixed ones last.
std::vector<Job> prefill_jobs(const Point& point);

struct Effort {
  double flops = 0;     ///< two products, on visible pairs only
  double kv_bytes = 0;  ///< each key and value that a step sees, once

  Effort& operator+=(const Effort& other);
};

double kv_bytes_per_token(const Layer& layer);

/// With drawn tensors the first is an estimate. The second counts what the step's tensors pick.
Effort attend_effort(const Layer& layer, std::span<const Sequence> step);
Effort attend_effort(const StagedStep& step);

/// An estimate in constant time, as if every query were the one in the middle of the phase.
Effort rough_effort(const Point& point, Phase phase);

struct MemoryNeed {
  int64_t device = 0;  ///< the cache, and the tensors of the largest step
  int64_t host = 0;    ///< copies of those tensors, page lists and the oracle
};

/// Throws BadInput if a size overflows.
MemoryNeed memory_need(const Point& point);

}  // namespace attnlab
