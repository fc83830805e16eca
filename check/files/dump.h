// Judges results that were computed elsewhere, on the user's own data, which has no probes.
#pragma once

#include "check/report.h"

namespace attnlab::conformance {

/// The verdict on the case's own `out`, which it must have, and `lse`.
///
/// One key in thousands moves a result by less than the rounding bound, but in a known direction.
/// So the results are also scored against misreadings of the mask. They are wrong if one of those
/// fits clearly better, and the diagnosis says which ones the data cannot exclude.
CheckResult judge_dump(const Case& item);

}  // namespace attnlab::conformance
