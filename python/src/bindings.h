#pragma once

#include "python/src/arrays.h"

namespace attnlab::python {

// attnlab/_core.pyi gives the signatures of what these add.
void bind_attention(nb::module_& module);
void bind_checks(nb::module_& module);
void bind_emulator(nb::module_& module);
void bind_serving(nb::module_& module);
void bind_timing(nb::module_& module);

}  // namespace attnlab::python
