#pragma once

#include <cuda_runtime_api.h>

#include "emulator/probe/forms.h"

namespace attnlab::probe {

/// Whether the device runs code for sm_90a, which no later GPU does.
bool has_hopper_forms();

/// Queues the form of this index in hopper_forms.def. The pointers are the device's.
void launch_hopper_form(int index, Operands* operands, uint4* results);

}  // namespace attnlab::probe
