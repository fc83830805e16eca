// A step is a list of Work: one append and one attend for a ragged batch.
#pragma once

#include <functional>
#include <span>

#include "core/attention/layer.h"

namespace attnlab {

using RequestId = int64_t;

/// One request's part in a step: keys are appended, then queries attend. Either count may be 0.
/// The request's later queries lie at q_offset + q_len or beyond, so the cache may drop what they
/// cannot see.
struct Work {
  RequestId request = 0;
  int64_t append = 0;
  int64_t q_offset = 0;
  int64_t q_len = 0;
};

using StepVisitor = std::function<void(std::span<const Work>)>;

/// A request that starts with an empty cache.
struct Job {
  RequestId request = 0;
  int64_t kv_len = 0;
  int64_t q_offset = 0;
  int64_t q_len = 0;
};

/// The steps that run the jobs side by side, `chunk` tokens of each at a time: first appends alone,
/// for the keys before the first query, then queries with every key that they see. A job's last
/// chunk appends all its remaining keys. Spans let a query see up to `ahead` more.
void for_each_step(const Spec& spec, std::span<const Job> jobs, int64_t chunk,
                   const StepVisitor& visit, int64_t ahead = 0);

}  // namespace attnlab
