#include "emulator/machine/access.h"

#include <algorithm>

namespace attnlab::emulator {
namespace {

/// A unit is what one lane accesses, and at least 4 bytes. Lanes that ask for the same unit share a
/// pass; different units in the same banks need a pass each.
int count_passes(const PerLane<uint64_t>& offsets, LaneMask lanes, int unit_bits) {
  const uint64_t columns = 128 >> unit_bits;
  PerLane<uint64_t> last_units;
  for (const int lane : Lanes(lanes))
    last_units[offsets[lane] >> unit_bits & (columns - 1)] = offsets[lane] >> unit_bits;
  uint64_t clashes = 0;
  for (const int lane : Lanes(lanes))
    clashes |= last_units[offsets[lane] >> unit_bits & (columns - 1)] ^ offsets[lane] >> unit_bits;
  if (clashes == 0) return 1;

  PerLane<uint64_t> units;
  PerLane<int> passes{};
  auto end = units.begin();
  for (const int lane : Lanes(lanes)) {
    const uint64_t unit = offsets[lane] >> unit_bits;
    if (std::find(units.begin(), end, unit) != end) continue;
    *end++ = unit;
    ++passes[unit & (columns - 1)];
  }
  return *std::max_element(passes.begin(), passes.end());
}

/// A bit for each column of each group that some lane uses. There are as many as lanes.
ATTNLAB_VECTORIZED uint32_t taken_columns(const uint64_t* offsets, LaneMask lanes, int unit_bits) {
  const uint32_t column_bits = (128 >> unit_bits) - 1;
  uint32_t taken = 0;
  for (uint32_t lane = 0; lane < warp_size; ++lane) {
    const uint32_t column = uint32_t(offsets[lane]) >> unit_bits & column_bits;
    taken |= (lanes >> lane & 1) << ((lane & ~column_bits) | column);
  }
  return taken;
}

}  // namespace

int count_sectors(const PerLane<uint64_t>& addresses, LaneMask lanes) {
  PerLane<uint64_t> sectors;
  auto end = sectors.begin();
  uint64_t highest = 0, previous = 0;
  for (const int lane : Lanes(lanes)) {
    const uint64_t sector = addresses[lane] / 32;
    if (sector == previous) continue;
    if (sector > highest || std::find(sectors.begin(), end, sector) == end) *end++ = sector;
    highest = std::max(highest, sector);
    previous = sector;
  }
  return int(end - sectors.begin());
}

int count_bank_conflicts(const PerLane<uint64_t>& offsets, LaneMask lanes, uint32_t size) {
  const int unit_bits = std::countr_zero(std::max(size, 4U));
  const uint32_t taken = taken_columns(offsets.data(), lanes, unit_bits);
  if (taken == all_lanes || std::popcount(taken) == std::popcount(lanes)) return 0;
  const int group_size = 128 >> unit_bits;
  int conflicts = 0;
  for (int first = 0; first < warp_size; first += group_size) {
    const LaneMask group = all_lanes >> (warp_size - group_size) << first;
    conflicts += count_passes(offsets, lanes & group, unit_bits) - 1;
  }
  return conflicts;
}

}  // namespace attnlab::emulator
