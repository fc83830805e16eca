#include "emulator/machine/shared_races.h"

namespace attnlab::emulator {

LaneMask SharedRaces::read_most(Event first, const PerLane<uint64_t>& offsets, LaneMask lanes,
                                uint32_t size) {
  const Ordering::Horizon horizon = ordering_->horizon(first.warp());
  const Shadow::Level cells = shadow_.level_for(size);
  LaneMask rest = 0;
  for (const int lane : Lanes(lanes)) {
    const uint32_t offset = offsets[lane];
    if (cells.has(offset) && horizon.has_passed(cells[offset].write)) [[likely]] {
      remember_read(cells[offset], first.later_lane(lane));
    } else {
      rest |= 1U << lane;
    }
  }
  return rest;
}

LaneMask SharedRaces::write_most(Event first, const PerLane<uint64_t>& offsets, LaneMask lanes,
                                 uint32_t size) {
  const Ordering::Horizon horizon = ordering_->horizon(first.warp());
  const Shadow::Level cells = shadow_.level_for(size);
  const auto is_before = [&](Event earlier, Event later) {
    return horizon.has_passed(earlier) || ordering_->comes_before(earlier, later.thread());
  };
  for (const int lane : Lanes(lanes)) {
    const Event access = first.later_lane(lane);
    // The rest keep their order, since one of them may write to the same bytes.
    if (!cells.has(offsets[lane])) return lanes >> lane << lane;
    Shadow::Cell& cell = cells[offsets[lane]];
    if (!is_before(cell.write, access) || !is_before(cell.read, access) ||
        !is_before(cell.other_read, access))
      return lanes >> lane << lane;
    cell.write = access;
  }
  return 0;
}

void SharedRaces::land(Event first, const PerLane<uint32_t>& offsets, LaneMask lanes,
                       uint32_t size) {
  for (const int lane : Lanes(lanes)) {
    for (Shadow::Cell& cell : shadow_.cells(offsets[lane], size))
      cell.write = first.later_lane(lane);
  }
}

}  // namespace attnlab::emulator
