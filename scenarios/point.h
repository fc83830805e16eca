// One point of a sweep: `batch` requests with `context` tokens cached, then `prompt` tokens
// prefilled a chunk at a time, then `decode` single-token steps, for one layer. The `mixed`
// requests that follow those have the same context, and decode one token in the prompt's step.
#pragma once

#include "core/run/executor.h"

namespace attnlab {

struct Point {
  std::string model = "none";
  std::string layer_kind = "none";
  Layer layer;
  Features generated = 0;  ///< the head terms that are asked for by their switches
  KernelChoice kernel;
  RunOptions run;
  int64_t batch = 1;
  int64_t context = 0;
  int64_t prompt = 0;
  int64_t decode = 0;
  int64_t mixed = 0;

  int64_t requests() const { return batch + mixed; }
  int64_t length() const { return context + prompt + decode; }
  Capacity capacity() const {
    return {requests(), length(), run.chunk + layer.drawn.span.value_or(0)};
  }
  /// A grid may cross a rotating cache with no window. Such a point is skipped, not refused.
  bool lacks_window() const { return run.cache.kind == CacheKind::rotating && !layer.spec.window; }
};

/// The point's cache. Throws BadInput for overlapping strides and sizes that overflow.
Geometry cache_for(const Point& point);

/// Throws BadInput.
void validate(const Point& point);

/// Gives the layer the usual values of the head terms that are `generated`.
void fill_head_terms(Point& point);

}  // namespace attnlab
