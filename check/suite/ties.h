#pragma once

#include "core/attention/case.h"

namespace attnlab::conformance {

/// Writers that are equally right may round a tie between two codes either way. This moves each
/// channel of k and v that lies near one to the value of its code. It leaves the scales as they
/// are.
void avoid_ties(Case& item);

}  // namespace attnlab::conformance
