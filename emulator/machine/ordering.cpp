#include "emulator/machine/ordering.h"

#include <algorithm>

namespace attnlab::emulator {

void join_clocks(VectorClock& into, std::span<const uint32_t> other) {
  if (into.size() < other.size()) into.resize(other.size());
  for (size_t index = 0; index < other.size(); ++index)
    into[index] = std::max(into[index], other[index]);
}

Ordering::Ordering(int warps, bool lockstep)
    : warps_(warps), lockstep_(lockstep), known_(warps, VectorClock(2 * warps)), fenced_(warps) {}

void Ordering::start_cluster() {
  cluster_start_ = time_ = time() + 1;
  for (VectorClock& known : known_) std::ranges::fill(known, cluster_start_);
  learnt_.clear();
}

void Ordering::synchronize_lanes(int warp, LaneMask lanes, LaneMask live) {
  ++time_;
  if ((live & ~lanes) == 0) {
    known_[warp][2 * warp] = time_;
    return;
  }
  met_.resize(warps_ * warp_size);
  PerLane<uint32_t> joined{};
  for (const int lane : Lanes(lanes)) {
    for (int other = 0; other < warp_size; ++other)
      joined[other] = std::max(joined[other], met_[warp * warp_size + lane][other]);
  }
  for (const int lane : Lanes(lanes)) joined[lane] = time_;
  for (const int lane : Lanes(lanes)) met_[warp * warp_size + lane] = joined;
}

void Ordering::release(int warp, VectorClock& clock) {
  join_clocks(clock, known_[warp]);
  clock[2 * warp] = ++time_;
}

Completion Ordering::new_completion() {
  learnt_.resize(learnt_.size() + warps_);
  return cluster_start_ + learnt_.size() / warps_ - 1;
}

void Ordering::learn(int warp, Completion completion) {
  uint32_t& learnt = learnt_[row_of(completion) + warp];
  if (learnt == 0) learnt = time_;
}

bool Ordering::anyone_has_learnt(Completion completion) const {
  return std::ranges::max(std::span(learnt_).subspan(row_of(completion), warps_)) != 0;
}

bool Ordering::knows_of(uint32_t warp, Completion completion) const {
  const uint32_t* learnt = &learnt_[row_of(completion)];
  if (learnt[warp] != 0) return true;
  for (uint32_t witness = 0; witness < warps_; ++witness) {
    if (learnt[witness] != 0 && learnt[witness] < known_[warp][2 * witness]) return true;
  }
  return false;
}

void Ordering::fence_proxy(int warp) {
  VectorClock& known = known_[warp];
  for (uint32_t other = 0; other < warps_; ++other)
    known[2 * other + 1] = std::max(known[2 * other + 1], known[2 * other]);
  known[2 * warp + 1] = ++time_;
}

}  // namespace attnlab::emulator
