// What a warp's access costs in the memory system.
#pragma once

#include <cstdint>

#include "emulator/machine/lanes.h"

namespace attnlab::emulator {

/// The distinct 32-byte sectors under aligned accesses at `addresses`.
int count_sectors(const PerLane<uint64_t>& addresses, LaneMask lanes);

/// Shared memory's 32 banks of 4 bytes serve lanes in groups: 32 lanes at up to 4 bytes each, 16 at
/// 8 bytes, 8 at 16. Returns the passes that the groups need beyond one each.
int count_bank_conflicts(const PerLane<uint64_t>& offsets, LaneMask lanes, uint32_t size);

}  // namespace attnlab::emulator
