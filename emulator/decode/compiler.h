#pragma once

#include <vector>
#include "emulator/decode/decoder.h"
#include "emulator/decode/layout.h"
#include "emulator/machine/program.h"

namespace attnlab::emulator {

/// Decodes a kernel and inlines what it calls. Throws CodeError.
Program compile(const PlacedModule& module, const Function& kernel);

/// Marks the ends of basic blocks and ranks them so that lanes which part meet again early, as on
/// hardware: both arms of a branch come before their join, and a whole loop before its exits,
/// wherever the compiler has put them. `flows` has one entry per instruction.
void rank_basic_blocks(Program& program, const std::vector<Flow>& flows);

}  // namespace attnlab::emulator
