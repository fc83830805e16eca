#pragma once

#include "core/attention/case.h"

namespace attnlab::conformance {

inline constexpr int64_t max_drawn_length = 1 << 24;

/// A drawing of the mask, and a table of the parameters that give it in other libraries. Throws
/// BadInput.
std::string show_mask(const Spec& spec, const Lengths& lengths);

}  // namespace attnlab::conformance
