// The oracle is too slow for every row of a large case. So a fast kernel computes them all, and the
// oracle judges those in which the subject differs from it most.
#pragma once

#include "core/attention/case.h"
#include "core/run/staged_step.h"

namespace attnlab::conformance {

const Kernel& screening_kernel();

/// Rows of q, in rising order: all of a small case, or the most suspect and an even spread.
std::vector<int64_t> rows_to_judge(const Case& item, const Output& output, bool compare_lse);

/// With so many evenly spread rows added that the suspects are a small part of them all.
std::vector<int64_t> diluted(const std::vector<int64_t>& rows, int64_t tokens);

}  // namespace attnlab::conformance
