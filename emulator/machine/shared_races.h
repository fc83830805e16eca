// Finds pairs of shared-memory accesses that no synchronisation orders. It never raises a false
// alarm, and can miss a race only where a barrier covers part of the cluster.
#pragma once

#include "emulator/machine/ordering.h"

namespace attnlab::emulator {

class SharedRaces {
 public:
  SharedRaces(const Ordering& ordering, uint64_t bytes) : ordering_(&ordering), shadow_(bytes) {}

  /// Each takes an aligned access of at most 16 bytes, and returns the earlier one that it races
  /// with, or null. Writes that leave the bytes `unchanged` do not race with other writes.
  const Event* read(Event access, uint32_t offset, uint32_t size) {
    for (Shadow::Cell& cell : shadow_.cells(offset, size)) {
      if (races(cell.write, access)) return &cell.write;
      remember_read(cell, access);
    }
    return nullptr;
  }

  const Event* write(Event access, uint32_t offset, uint32_t size, bool unchanged) {
    for (Shadow::Cell& cell : shadow_.cells(offset, size)) {
      const bool harmless = unchanged && cell.write.manner() < Manner::in_flight;
      if (!harmless && races(cell.write, access)) return &cell.write;
      if (races(cell.read, access)) return &cell.read;
      if (races(cell.other_read, access)) return &cell.other_read;
      cell.write = access;
    }
    shadow_.join_if_whole(offset, size, access);
    return nullptr;
  }

  /// The same for a warp, where `first` is lane 0's access. These take only the lanes that are
  /// plainly in order, and return the rest.
  LaneMask read_most(Event first, const PerLane<uint64_t>& offsets, LaneMask lanes, uint32_t size);
  LaneMask write_most(Event first, const PerLane<uint64_t>& offsets, LaneMask lanes, uint32_t size);

  /// The copies that these lanes had in flight have arrived, as the writes `first` and so on.
  void land(Event first, const PerLane<uint32_t>& offsets, LaneMask lanes, uint32_t size);

  /// Of the earlier reads, keeps one from another warp if possible, else one from another lane.
  void remember_read(Shadow::Cell& cell, Event access) const {
    const Event last = cell.read;
    const uint32_t apart = last.thread() ^ access.thread();
    if (apart >= warp_size ||
        (apart != 0 && ordering_->comes_before(cell.other_read, access.thread())))
      cell.other_read = last;
    cell.read = access;
  }

  std::span<Shadow::Cell> cells(uint32_t offset, uint32_t size) {
    return shadow_.cells(offset, size);
  }

 private:
  bool races(Event earlier, Event later) const {
    return !ordering_->comes_before(earlier, later.thread()) &&
           (earlier.manner() != Manner::strong || later.manner() != Manner::strong);
  }

  const Ordering* ordering_;
  Shadow shadow_;
};

}  // namespace attnlab::emulator
