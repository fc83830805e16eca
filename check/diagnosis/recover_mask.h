#pragma once

#include "check/masks/mask_rows.h"
#include "check/suite/probe.h"

namespace attnlab::conformance {

/// `out` for the case with the probe as the values of the sequence in question, if it can be had.
using AskProbe = std::function<std::optional<Tensor>(const Probe&)>;

/// The mask that was really applied to the rows around one element of a probe case, beside the
/// right one. It bisects the keys, so a few dozen calls settle any length. Empty if the answers are
/// no mean of marks, as when the subject reads memory that holds no key.
std::optional<MaskPair> recover_mask(const Case& item, const Discrepancy& place,
                                     const AskProbe& ask);

}  // namespace attnlab::conformance
