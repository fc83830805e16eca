#pragma once

#include <array>
#include <optional>
#include <span>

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
  /// Call when no warp can run: fails if only part of a group reached such an instruction.
  void fail_if_apart(const Block& block) const;

  /// `setmaxnreg`. Growing waits until other warps have given enough back.
  void resize_registers(Warp& warp, uint32_t registers, bool grows);

 private:
  struct Gathering {
    const Warp* first = nullptr;
    int warps = 0;
  };

  std::array<Gathering, max_warps / warpgroup_warps> gatherings_{};
  /// Each warp's registers per thread, less those at launch. Minus the sum is free to be claimed.
  std::array<int, max_warps> gained_registers_{};
  /// The latest `setmaxnreg` of each warp.
  std::array<std::optional<uint32_t>, max_warps> resized_at_{};
};

}  // namespace attnlab::emulator
