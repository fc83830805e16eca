#include "emulator/machine/race_checker.h"

#include <algorithm>
#include <bit>

namespace attnlab::emulator {
namespace {

void join_clocks(VectorClock& into, const VectorClock& other) {
  for (int warp = 0; warp < max_warps; ++warp) into[warp] = std::max(into[warp], other[warp]);
}

}  // namespace

RaceChecker::RaceChecker(uint64_t shared_bytes, bool lockstep)
    : lockstep_(lockstep), line_levels_((shared_bytes >> line_level) + 1, line_level) {
  cells_[line_level].resize(line_levels_.size());
}

void RaceChecker::start_block() {
  // Time runs on from block to block, which makes older events harmless without erasing them.
  if (time_ > UINT32_MAX / 2) *this = RaceChecker(line_levels_.size() << line_level, lockstep_);
  block_start_ = ++time_;
}

void RaceChecker::split(uint32_t line, int level) {
  const int old_level = line_levels_[line];
  const uint32_t count = 1U << (line_level - level);
  cells_[level].resize(line_levels_.size() * count);
  for (uint32_t index = line * count; index < (line + 1) * count; ++index) {
    cells_[level][index] = cells_[old_level][index >> (old_level - level)];
  }
  line_levels_[line] = level;
}

inline RaceChecker::Cells RaceChecker::cells(uint32_t offset, uint32_t size) {
  const uint32_t line = offset >> line_level;
  if (size < 1U << line_levels_[line]) split(line, std::countr_zero(size));
  const int level = line_levels_[line];
  Cell* first = &cells_[level][offset >> level];
  return {first, first + (size >> level)};
}

inline bool RaceChecker::ordered(Event earlier, Event later) const {
  if (earlier.time < block_start_) return true;
  if (earlier.manner == in_flight) return false;
  const uint32_t from = earlier.thread / warp_size, to = later.thread / warp_size;
  if (earlier.time < known_[to][from]) return true;
  if (from != to) return false;
  return earlier.thread == later.thread || earlier.manner == collective || lockstep_ ||
         (!met_.empty() && earlier.time < met_[later.thread][earlier.thread % warp_size]);
}

inline bool RaceChecker::races(Event earlier, Event later) const {
  return !ordered(earlier, later) && (earlier.manner != strong || later.manner != strong);
}

const RaceChecker::Event* RaceChecker::read(Event access, uint32_t offset, uint32_t size) {
  for (Cell& cell : cells(offset, size)) {
    if (races(cell.write, access)) return &cell.write;
    // Of the earlier reads, keep one from another warp if possible, else one from another lane.
    const uint32_t apart = cell.read.thread ^ access.thread;
    if (apart >= warp_size || (apart != 0 && ordered(cell.other_read, access))) {
      cell.other_read = cell.read;
    }
    cell.read = access;
  }
  return nullptr;
}

const RaceChecker::Event* RaceChecker::write(Event access, uint32_t offset, uint32_t size,
                                             bool unchanged) {
  for (Cell& cell : cells(offset, size)) {
    const bool harmless = unchanged && cell.write.manner != in_flight;
    if (!harmless && races(cell.write, access)) return &cell.write;
    if (races(cell.read, access)) return &cell.read;
    if (races(cell.other_read, access)) return &cell.other_read;
    cell.write = access;
  }
  const uint32_t line = offset >> line_level;
  if (size == 1U << line_level && line_levels_[line] != line_level && access.manner != strong) {
    line_levels_[line] = line_level;
    cells_[line_level][line] = {.write = access};
  }
  return nullptr;
}

void RaceChecker::land(int warp, LaneMask lanes, const PerLane<uint32_t>& offsets, uint32_t size) {
  for (const int lane : Lanes(lanes)) {
    for (Cell& cell : cells(offsets[lane], size)) {
      cell.write = event(warp * warp_size + lane, cell.write.pc, plain, true);
    }
  }
}

void RaceChecker::synchronize_lanes(int warp, LaneMask lanes, LaneMask live) {
  ++time_;
  if ((live & ~lanes) == 0) {
    known_[warp][warp] = time_;
    return;
  }
  met_.resize(max_warps * warp_size);
  PerLane<uint32_t> joined{};
  for (const int lane : Lanes(lanes)) join_clocks(joined, met_[warp * warp_size + lane]);
  for (const int lane : Lanes(lanes)) joined[lane] = time_;
  for (const int lane : Lanes(lanes)) met_[warp * warp_size + lane] = joined;
}

void RaceChecker::release(int warp, VectorClock& clock) {
  join_clocks(clock, known_[warp]);
  clock[warp] = ++time_;
}

void RaceChecker::acquire(int warp, const VectorClock& clock) { join_clocks(known_[warp], clock); }

void RaceChecker::publish(int warp) { join_clocks(published_, fenced_[warp]); }

}  // namespace attnlab::emulator
