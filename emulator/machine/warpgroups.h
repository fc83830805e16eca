#pragma once

#include <array>
#include <optional>
#include <span>

#include "emulator/machine/warp.h"

namespace attnlab::emulator {

inline constexpr int warpgroup_warps = 4;

/// What a block's aligned runs of four warps do together.
class Warpgroups {
 public:
  void start_block() { *this = {}; }

  /// Holds each warp at an instruction that ends a basic block. The last to come gets all four, and
  /// acts for them; the others get none. Meeting orders no accesses to memory.
  std::span<Warp> meet(Warp& warp);
  /// When no warp can run any more.
  void fail_if_apart(const Block& block) const;

  /// `setmaxnreg`. Growing waits until other warps have given enough back.
  void resize_registers(Warp& warp, uint32_t registers, bool grows);

 private:
  struct Gathering {
    const Warp* first = nullptr;
    int warps = 0;
  };

  std::array<Gathering, max_warps / warpgroup_warps> gatherings_{};
  /// Of a thread, against what it was launched with. The pool holds minus their sum.
  std::array<int, max_warps> gained_registers_{};
  /// The latest `setmaxnreg` of each warp.
  std::array<std::optional<uint32_t>, max_warps> resized_at_{};
};

}  // namespace attnlab::emulator
