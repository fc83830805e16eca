#include "emulator/machine/race_checker.h"

#include <algorithm>
#include <bit>

namespace attnlab::emulator {
namespace {

template <class Clock>
void join_clocks(Clock& into, const Clock& other) {
  for (size_t index = 0; index < into.size(); ++index)
    into[index] = std::max(into[index], other[index]);
}

}  // namespace

RaceChecker::RaceChecker(uint64_t shared_bytes, bool lockstep)
    : lockstep_(lockstep), line_levels_((shared_bytes >> line_level) + 1, line_level) {
  cells_[line_level].resize(line_levels_.size());
}

void RaceChecker::start_block() {
  // Events before `block_start_` are ignored, so the cells are cleared only before time overflows.
  if (time_ > UINT32_MAX / 2) *this = RaceChecker(line_levels_.size() << line_level, lockstep_);
  block_start_ = ++time_;
  learnt_.clear();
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

RaceChecker::Cells RaceChecker::cells(uint32_t offset, uint32_t size) {
  const uint32_t line = offset >> line_level;
  if (size < 1U << line_levels_[line]) split(line, std::countr_zero(size));
  const int level = line_levels_[line];
  Cell* first = &cells_[level][offset >> level];
  return {first, size >> level};
}

bool RaceChecker::comes_before(Event earlier, Event later) const {
  if (earlier.time < block_start_) return true;
  const uint32_t from = earlier.thread / warp_size, to = later.thread / warp_size;
  if (earlier.manner >= in_flight) {
    return earlier.manner == asynchronous && knows_of(to, earlier.completion);
  }
  if (earlier.time < known_[to][from]) return true;
  if (from != to) return false;
  return earlier.thread == later.thread || earlier.manner == collective || lockstep_ ||
         (!met_.empty() && earlier.time < met_[later.thread][earlier.thread % warp_size]);
}

inline bool RaceChecker::races(Event earlier, Event later) const {
  return !comes_before(earlier, later) && (earlier.manner != strong || later.manner != strong);
}

const RaceChecker::Event* RaceChecker::read(Event access, uint32_t offset, uint32_t size) {
  for (Cell& cell : cells(offset, size)) {
    if (races(cell.write, access)) return &cell.write;
    // Of the earlier reads, keep one from another warp if possible, else one from another lane.
    const uint32_t apart = cell.read.thread ^ access.thread;
    if (apart >= warp_size || (apart != 0 && comes_before(cell.other_read, access))) {
      cell.other_read = cell.read;
    }
    cell.read = access;
  }
  return nullptr;
}

const RaceChecker::Event* RaceChecker::write(Event access, uint32_t offset, uint32_t size,
                                             bool unchanged) {
  for (Cell& cell : cells(offset, size)) {
    const bool harmless = unchanged && cell.write.manner < in_flight;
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

RaceChecker::Completion RaceChecker::new_completion() {
  learnt_.emplace_back();
  return learnt_.size() - 1;
}

void RaceChecker::learn(int warp, Completion completion) {
  if (learnt_[completion][warp] == 0) learnt_[completion][warp] = time_;
}

bool RaceChecker::anyone_has_learnt(Completion completion) const {
  return std::ranges::max(learnt_[completion]) != 0;
}

bool RaceChecker::knows_of(uint32_t warp, Completion completion) const {
  const auto& learnt = learnt_[completion];
  if (learnt[warp] != 0) return true;
  for (int witness = 0; witness < max_warps; ++witness) {
    if (learnt[witness] != 0 && learnt[witness] < known_[warp][witness]) return true;
  }
  return false;
}

void RaceChecker::fence_proxy(int warp) {
  VectorClock& known = known_[warp];
  for (int other = 0; other < max_warps; ++other) {
    known[max_warps + other] = std::max(known[max_warps + other], known[other]);
  }
  known[max_warps + warp] = ++time_;
}

bool RaceChecker::needs_proxy_fence(Event write, int warp) const {
  return write.time >= block_start_ && write.manner != asynchronous &&
         write.time >= known_[warp][max_warps + write.thread / warp_size];
}

}  // namespace attnlab::emulator
