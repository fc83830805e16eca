// Which accesses of a cluster's threads come before which others, whichever happened to run first.
#pragma once

#include <algorithm>
#include <vector>

#include "emulator/machine/lanes.h"
#include "emulator/machine/shadow.h"

namespace attnlab::emulator {

/// What an observer knows. Entry 2w: warp w's accesses before this time are ordered before the
/// observer. Entry 2w + 1: those before this time have also passed a proxy fence. It may be empty.
using VectorClock = std::vector<uint32_t>;

void join_clocks(VectorClock& into, std::span<const uint32_t> other);

inline bool covers(const VectorClock& clock, Event event) {
  return !clock.empty() && event.time() < clock[2 * event.warp()];
}

/// Warps and threads are numbered through the cluster. Time runs on from one cluster to the next.
class Ordering {
 public:
  /// With `lockstep`, the lanes of one warp are always ordered.
  Ordering(int warps, bool lockstep);
  void start_cluster();
  /// Completions are numbered from the cluster's start too, and this is past those.
  uint32_t time() const {
    return std::max<uint32_t>(time_, cluster_start_ + learnt_.size() / warps_);
  }
  bool is_nearly_out_of_time() const { return time_ > Event::time_limit / 8 * 7; }
  bool is_of_this_cluster(Event event) const { return event.time() >= cluster_start_; }

  Event event(int thread, uint32_t pc, Manner manner, bool writes) const {
    return {time_, pc, thread, manner, writes};
  }
  /// True for any event of an earlier cluster.
  bool comes_before(Event earlier, int later_thread) const {
    if (earlier.time() < cluster_start_) return true;
    const uint32_t from = earlier.warp(), to = uint32_t(later_thread) / warp_size;
    if (earlier.manner() >= Manner::in_flight)
      return earlier.manner() == Manner::asynchronous && knows_of(to, earlier.time());
    if (earlier.time() < known_[to][2 * from]) return true;
    if (from != to) return false;
    return earlier.thread() == later_thread || earlier.manner() == Manner::collective ||
           lockstep_ ||
           (!met_.empty() && earlier.time() < met_[later_thread][earlier.thread() % warp_size]);
  }

  /// Most accesses come before another by a barrier, which this tells quickly.
  class Horizon {
   public:
    explicit Horizon(const uint32_t* known) : known_(known) {}
    bool has_passed(Event event) const {
      return event.time() < known_[2 * event.warp()] && event.manner() < Manner::in_flight;
    }

   private:
    const uint32_t* known_;
  };
  Horizon horizon(int warp) const { return Horizon(known_[warp].data()); }

  void synchronize_lanes(int warp, LaneMask lanes, LaneMask live);
  /// A warp that later acquires `clock` is ordered after all that `warp` has done or acquired.
  void release(int warp, VectorClock& clock);
  void acquire(int warp, const VectorClock& clock) { join_clocks(known_[warp], clock); }

  /// Two warps are ordered by a fence, a strong write (`publish`) and a strong read (`observe`).
  void fence(int warp) { release(warp, fenced_[warp]); }
  void publish(int warp) { join_clocks(published_, fenced_[warp]); }
  void observe(int warp) { acquire(warp, published_); }

  Completion new_completion();
  void learn(int warp, Completion completion);
  bool anyone_has_learnt(Completion completion) const;

  /// `fence.proxy.async`, which must lie between an ordinary write and a bulk copy or a `wgmma`.
  void fence_proxy(int warp);
  bool needs_proxy_fence(Event write, int warp) const {
    return write.manner() != Manner::asynchronous &&
           write.time() >= known_[warp][2 * write.warp() + 1];
  }

 private:
  size_t row_of(Completion completion) const {
    return size_t{completion - cluster_start_} * warps_;
  }
  bool knows_of(uint32_t warp, Completion completion) const;

  uint32_t warps_;
  bool lockstep_;
  uint32_t time_ = 0, cluster_start_ = 0;
  std::vector<VectorClock> known_, fenced_;
  VectorClock published_;
  /// [thread][lane of its warp]: when they last synchronised by a mask that left out some lanes.
  std::vector<PerLane<uint32_t>> met_;
  /// [completion][warp]: when that warp's own wait for it ended; 0 for never.
  std::vector<uint32_t> learnt_;
};

}  // namespace attnlab::emulator
