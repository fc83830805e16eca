#pragma once

#include "emulator/decode/layout.h"

namespace attnlab::emulator {

/// Decodes a kernel and inlines what it calls. Throws CodeError.
Program compile(const PlacedModule& module, const Function& kernel);

}  // namespace attnlab::emulator
