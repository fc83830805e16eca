#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "emulator/machine/lanes.h"

namespace attnlab::emulator {

/// What an observer knows. Entry w: warp w's accesses before this time are ordered before the
/// observer. Entry `max_warps + w`: those before this time have also passed a proxy fence.
using VectorClock = std::array<uint32_t, 2 * max_warps>;

/// Finds pairs of shared-memory accesses that no synchronisation orders, in whichever order the
/// warps happened to run. Each location remembers its last write and two reads, so it never raises
/// a false alarm, and can miss a race only where a barrier covers part of the block.
class RaceChecker {
 public:
  enum Manner : uint8_t {
    plain,
    /// Atomic, volatile or relaxed: two such accesses do not race.
    strong,
    /// By the whole warp, as `ldmatrix` is: ordered before the later accesses of all its lanes.
    collective,
    /// A `cp.async` that has been issued and not waited for.
    in_flight,
    /// By a bulk copy or a `wgmma`: ordered only before warps that have learnt of its Completion.
    asynchronous,
  };

  /// Identifies the end of some asynchronous accesses. A warp learns of it by waiting for it, or by
  /// synchronising with a warp that has.
  using Completion = uint32_t;

  struct Event {
    uint32_t time = 0, pc = 0;
    uint16_t thread = 0;
    Manner manner = plain;
    bool writes = false;
    Completion completion = 0;

    bool operator==(const Event&) const = default;
  };
  struct Cell {
    Event write, read, other_read;
  };
  using Cells = std::span<Cell>;

  /// With `lockstep`, the lanes of one warp never race with each other.
  RaceChecker(uint64_t shared_bytes, bool lockstep);
  void start_block();

  Event event(int thread, uint32_t pc, Manner manner, bool writes) const {
    return {time_, pc, uint16_t(thread), manner, writes};
  }
  /// Each takes an aligned access of at most 16 bytes, and returns the earlier one that it races
  /// with, or null. Writes that leave the bytes `unchanged` do not race with other writes.
  const Event* read(Event access, uint32_t offset, uint32_t size);
  const Event* write(Event access, uint32_t offset, uint32_t size, bool unchanged);
  /// The copies that `lanes` of `warp` had in flight to these offsets have arrived.
  void land(int warp, LaneMask lanes, const PerLane<uint32_t>& offsets, uint32_t size);

  void synchronize_lanes(int warp, LaneMask lanes, LaneMask live);
  /// A warp that later acquires `clock` is ordered after all that `warp` has done or acquired.
  void release(int warp, VectorClock& clock);
  void acquire(int warp, const VectorClock& clock);

  /// Two warps are ordered by a fence, a strong write (`publish`) and a strong read (`observe`).
  void fence(int warp) { release(warp, fenced_[warp]); }
  void publish(int warp);
  void observe(int warp) { acquire(warp, published_); }

  Completion new_completion();
  void learn(int warp, Completion completion);
  bool anyone_has_learnt(Completion completion) const;

  /// `fence.proxy.async`, which must lie between an ordinary write and a bulk copy or a `wgmma`.
  void fence_proxy(int warp);
  bool needs_proxy_fence(Event write, int warp) const;

  Cells cells(uint32_t offset, uint32_t size);
  bool comes_before(Event earlier, Event later) const;

 private:
  /// A line of 16 bytes has one cell until a smaller access splits it into cells of that size.
  static constexpr int line_level = 4;

  [[gnu::noinline]] void split(uint32_t line, int level);
  bool knows_of(uint32_t warp, Completion completion) const;
  bool races(Event earlier, Event later) const;

  bool lockstep_;
  std::vector<uint8_t> line_levels_;
  /// At each level, one cell per 2^level bytes.
  std::array<std::vector<Cell>, line_level + 1> cells_;

  uint32_t time_ = 0, block_start_ = 0;
  std::array<VectorClock, max_warps> known_{}, fenced_{};
  VectorClock published_{};
  /// [thread][lane of its warp]: when they last synchronised by a mask that left out some lanes.
  std::vector<PerLane<uint32_t>> met_;
  /// [completion][warp]: when that warp's own wait for it ended; 0 for never.
  std::vector<std::array<uint32_t, max_warps>> learnt_;
};

}  // namespace attnlab::emulator
