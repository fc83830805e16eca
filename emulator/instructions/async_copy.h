#pragma once

#include "emulator/machine/warp.h"

namespace attnlab::emulator {

/// Ends every `cp.async` of the active lanes, committed or not.
void land_all_copies(Warp& warp);

}  // namespace attnlab::emulator
