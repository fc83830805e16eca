#pragma once

#include "reference/expected.h"

namespace attnlab {

/// Joins results over disjoint sets of keys: out [parts, rows, v_dim] and lse [parts, rows]. The
/// result has one head. Its bounds are for a kernel that works in float32 and rounds to out's
/// dtype.
Expected expect_merge(const Tensor& part_out, const Tensor& part_lse);

}  // namespace attnlab
