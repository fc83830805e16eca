#pragma once

#include "check/masks/mask_dump.h"
#include "check/report.h"

namespace attnlab::conformance {

struct MaskRules {
  Spec spec;
  std::optional<int64_t> q_offset;  ///< by default bottom-right
  /// Of a boolean mask. If absent, whichever fits better; the diagnosis says which.
  std::optional<bool> true_is_visible;
};

/// Exact: every entry must be right.
CheckResult judge_mask(const MaskDump& dump, const MaskRules& rules);

}  // namespace attnlab::conformance
