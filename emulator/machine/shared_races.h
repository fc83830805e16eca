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
      // Of the earlier reads, keep one from another warp if possible, else one from another lane.
      const uint32_t apart = cell.read.thread ^ access.thread;
      if (apart >= warp_size ||
          (apart != 0 && ordering_->comes_before(cell.other_read, access.thread)))
        cell.other_read = cell.read;
      cell.read = access;
    }
    return nullptr;
  }

  const Event* write(Event access, uint32_t offset, uint32_t size, bool unchanged) {
    for (Shadow::Cell& cell : shadow_.cells(offset, size)) {
      const bool harmless = unchanged && cell.write.manner < Manner::in_flight;
      if (!harmless && races(cell.write, access)) return &cell.write;
      if (races(cell.read, access)) return &cell.read;
      if (races(cell.other_read, access)) return &cell.other_read;
      cell.write = access;
    }
    shadow_.join_if_whole(offset, size, access);
    return nullptr;
  }

  /// The copy that `thread` had in flight to these bytes has arrived.
  void land(int thread, uint32_t offset, uint32_t size) {
    for (Shadow::Cell& cell : shadow_.cells(offset, size))
      cell.write = ordering_->event(thread, cell.write.pc, Manner::plain, true);
  }

  std::span<Shadow::Cell> cells(uint32_t offset, uint32_t size) {
    return shadow_.cells(offset, size);
  }

 private:
  bool races(Event earlier, Event later) const {
    return !ordering_->comes_before(earlier, later.thread) &&
           (earlier.manner != Manner::strong || later.manner != Manner::strong);
  }

  const Ordering* ordering_;
  Shadow shadow_;
};

}  // namespace attnlab::emulator
