#pragma once

#include "core/attention/case.h"
#include "core/formats/safetensors.h"
#include "core/run/executor.h"

namespace attnlab {

/// `out` and `lse` of a case. From `reference` they are the oracle's own, in float64, and never
/// pass through a cache. Any other kernel fills a cache with its own append.
TensorFile attend(const Kernel& kernel, const Case& item, RunOptions options);

}  // namespace attnlab
