#pragma once

#include "emulator/decode/loaded_module.h"

namespace attnlab::emulator {

/// Decodes a kernel and inlines what it calls. Throws CodeError.
Program compile(const LoadedModule& module, const Function& kernel);

}  // namespace attnlab::emulator
