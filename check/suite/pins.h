#pragma once

#include "check/suite/scope.h"
#include "scenarios/axes.h"

namespace attnlab::conformance {

/// Fixes the given axes for every case of a check. dtype and head_dim take lists, and a model
/// stands for its own settings. Throws BadInput, and Unsupported for a dtype that the subject
/// lacks.
void pin_axes(Scope& scope, Settings given);

}  // namespace attnlab::conformance
