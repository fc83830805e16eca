// What a warp's access costs in the memory system.
#pragma once

#include <cstdint>

#include "emulator/machine/lanes.h"

namespace attnlab::emulator {

/// The distinct 32-byte sectors under aligned accesses at `addresses`.
int count_sectors(const PerLane<uint64_t>& addresses, LaneMask lanes);

/// The passes through shared memory's 32 banks of 4 bytes beyond the first of each group of lanes.
/// A group asks for up to 128 bytes: the warp, half of it at 8 bytes a lane, a quarter at 16.
int count_bank_conflicts(const PerLane<uint64_t>& offsets, LaneMask lanes, uint32_t size);

}  // namespace attnlab::emulator
