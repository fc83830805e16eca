#pragma once

#include <string_view>

#include "emulator/machine/program.h"

namespace attnlab::emulator {

/// How to read a special register that is fixed for a thread's life, or null for any other name.
ReadSpecial special_register_named(std::string_view name);

uint64_t read_dynamic_shared_offset(const Warp& warp, int lane);

}  // namespace attnlab::emulator
