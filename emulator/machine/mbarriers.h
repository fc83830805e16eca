#pragma once

#include <map>
#include <string>

#include "emulator/machine/ordering.h"
#include "emulator/machine/warp.h"

namespace attnlab::emulator {

/// One `mbarrier` object. A phase ends when its arrivals and its expected bytes have all come.
class Mbarrier {
 public:
  Mbarrier(Warp& warp, int lane, uint32_t offset, uint32_t count);

  struct Arrival {
    uint32_t count = 1;
    bool releases = true;
    /// Later phases expect `count` fewer arrivals.
    bool drops = false;
  };
  void arrive(Warp& warp, int lane, Arrival arrival);
  /// A warp that waits for the current phase is ordered after all that this warp has done.
  void release(Warp& warp);
  void expect_bytes(Warp& warp, int lane, int64_t bytes);
  /// Counts a bulk copy towards the current phase, and returns that phase's Completion.
  Completion receive_copy(Warp& warp, int lane, uint32_t bytes);

  uint32_t phase() const { return phase_; }
  /// As on hardware, a phase counts as ended if its parity differs from the current phase's.
  bool has_ended(uint32_t phase) const { return (phase ^ phase_) % 2 != 0; }
  /// Call when a wait of this warp has succeeded.
  void pass(Warp& warp, bool acquires);

  bool lacks_only_bytes() const { return pending_ == 0; }
  std::string describe(const Warp& warp) const;
  /// Call when nothing more can happen.
  void fail_if_overfull(const Warp& any) const;

 private:
  struct Phase {
    Completion completion = 0;
    VectorClock clock;
  };

  void end_phase_if_due(Warp& warp);
  [[noreturn]] void fail(Warp& warp, int lane, std::string_view reason) const;

  uint32_t offset_, expected_, pending_, phase_ = 0;
  int64_t pending_bytes_ = 0;
  ThreadAt last_count_{};  ///< of bytes
  Phase current_, previous_;
  bool previous_awaited_ = true;
};

/// A cluster's `mbarrier` objects, by their offsets in shared memory.
class Mbarriers {
 public:
  void start_cluster() { barriers_.clear(); }

  void initialize(Warp& warp, Space space, Address address, Register count);
  void invalidate(Warp& warp, Space space, Address address);
  /// The one at each active lane's address.
  PerLane<Mbarrier*> find(Warp& warp, Space space, Address address);
  /// The one at a shared address, for one lane.
  Mbarrier& find(Warp& warp, int lane, uint32_t address);

  /// Names the barrier that the lane waits at, and any other that waits for bytes.
  [[noreturn]] void report_deadlock(Warp& warp, int lane, const Mbarrier& awaited) const;
  void fail_if_overfull(const Warp& any) const {
    for (const auto& [offset, barrier] : barriers_) barrier.fail_if_overfull(any);
  }

 private:
  Mbarrier& at(Warp& warp, int lane, uint32_t offset);

  std::map<uint32_t, Mbarrier> barriers_;
};

}  // namespace attnlab::emulator
