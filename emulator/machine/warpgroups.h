#pragma once

#include <array>
#include <optional>
#include <span>

#include "emulator/machine/shadow.h"
#include "emulator/machine/warp.h"

namespace attnlab::emulator {

inline constexpr int warpgroup_warps = 4;

/// The instructions that a warpgroup (warps 0-3, 4-7 and so on) must run together.
class Warpgroups {
 public:
  void start_block() { *this = {}; }

  /// Holds a warp until its group is here; the instruction must end a basic block. Returns all four
  /// to the last warp, which acts for them, and none to the others. It orders no memory accesses.
  std::span<Warp> meet(Warp& warp);
  /// Call when no warp can run: fails if only part of a group has reached such an instruction.
  void fail_if_held() const;

  /// For an instruction that the whole group must run, though no warp waits for another.
  void pass(Warp& warp);
  /// Call when the block has ended: reports one of those that a warp has left out.
  void report_if_apart(std::span<Warp> warps) const;

  /// `setmaxnreg`. Growing waits until other warps have given enough back.
  void resize_registers(Warp& warp, uint32_t registers, bool grows);

 private:
  struct Gathering {
    const Warp* first = nullptr;
    int warps = 0;
  };

  void require_synchronised(const Warp& warp) const;

  std::array<Gathering, max_warps / warpgroup_warps> gatherings_{};
  /// The instructions that each group's foremost warp has passed, and how many each warp has.
  std::array<std::vector<ThreadAt>, max_warps / warpgroup_warps> trails_;
  std::array<size_t, max_warps> passed_{};
  /// Each warp's registers per thread, less those at launch. Minus the sum is free to be claimed.
  std::array<int, max_warps> gained_registers_{};
  /// Each warp's `setmaxnreg` so far, and the count of its last.
  std::array<uint32_t, max_warps> last_counts_{};
  std::array<std::vector<Event>, max_warps> resizings_;
};

}  // namespace attnlab::emulator
