#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "emulator/machine/race_checker.h"
#include "emulator/machine/warp.h"

namespace attnlab::emulator {

/// Hopper's swizzle of rows of `width` bytes, which is none at 16. It depends on the address in
/// shared memory alone, not on where a tile starts.
constexpr uint32_t swizzled(uint32_t address, uint32_t width) {
  return address ^ (address >> 3 & (width - 16));
}

/// What a bulk copy or a `wgmma` does to shared memory, a line at a time. The bytes move at once,
/// but each line counts as in use for every warp that has not yet learnt of `completion`.
class AsyncAccess {
 public:
  static constexpr uint32_t line_bytes = 16;

  /// Earlier accesses must be ordered before each of `issuers`, as seen from its lane `lane`.
  AsyncAccess(std::span<Warp> issuers, int lane, RaceChecker::Completion completion)
      : issuers_(issuers), lane_(lane), completion_(completion) {}

  const std::byte* read(uint32_t offset) { return locate(offset, false); }
  std::byte* write(uint32_t offset) { return locate(offset, true); }

 private:
  std::byte* locate(uint32_t offset, bool writes);
  void check_issuers(uint32_t offset, bool writes, RaceChecker::Event last_write) const;
  RaceChecker::Event event(const Warp& warp, bool writes) const;

  std::span<Warp> issuers_;
  int lane_;
  RaceChecker::Completion completion_;
  /// Most lines were written by the same instruction as the one before.
  RaceChecker::Event checked_write_;
};

}  // namespace attnlab::emulator
