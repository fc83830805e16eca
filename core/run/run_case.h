#pragma once

#include "core/attention/case.h"
#include "core/run/executor.h"

namespace attnlab {

/// The cache that run_case would allocate. Throws BadInput for options that do not suit the case.
Geometry cache_for(const Case& item, const RunOptions& options);

/// Runs a valid case as one batch, a chunk at a time, filling a fresh cache through the kernel's
/// own append. An audit also reads each appended token back.
Output run_case(const Kernel& kernel, const Case& item, const RunOptions& options,
                const Executor::Observer& observe = {});

/// Runs the kernel's merge on host tensors: out [parts, rows, v_dim] and f32 lse [parts, rows]
/// become [rows, v_dim] and [rows].
Output run_merge(const Kernel& kernel, const Output& parts);

}  // namespace attnlab
