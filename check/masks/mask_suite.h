// The suite's lengths and options, for a function that builds masks.
#pragma once

#include "check/check.h"

namespace attnlab::conformance {

inline constexpr Features mask_features =
    ATTNLAB_WINDOW | ATTNLAB_SINK_TOKENS | ATTNLAB_NON_CAUSAL | ATTNLAB_PREFIX | ATTNLAB_LOOKAHEAD |
    ATTNLAB_LOCAL_BLOCK | ATTNLAB_Q_OFFSET | ATTNLAB_EMPTY_ROWS | ATTNLAB_LSE;

/// Returns [..., q_len, kv_len], boolean or additive. May throw like a Subject.
using BuildMask = std::function<Tensor(const Layer&, const Lengths&)>;

/// One polarity must hold for all the masks. If it is not given, it is the one that the first masks
/// fit.
Report check_mask_builder(const BuildMask& build, const CheckOptions& options,
                          std::optional<bool> true_is_visible);

}  // namespace attnlab::conformance
