// The emulator's figures, as the checks and sweeps of Python code read them.
#pragma once

#include "core/run/code_coverage.h"
#include "core/run/counters.h"
#include "python/src/arrays.h"

namespace attnlab::python {

/// Each takes an attnlab._emulator.Emulation.
CodeCoverage coverage_of(nb::handle emulation);
Counters take_counters_of(nb::handle emulation);

}  // namespace attnlab::python
