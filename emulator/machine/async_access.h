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

/// A bulk copy's or a `wgmma`'s access to shared memory, in lines of 16 bytes. The bytes move at
/// once, but each line counts as in use for every warp that has not yet learnt of `completion`.
class AsyncAccess {
 public:
  static constexpr uint32_t line_bytes = 16;

  /// Earlier writes to the lines must be ordered before lane `lane` of every warp in `issuers`.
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
  /// The write that was checked last. Neighbouring lines mostly share it, and skip the check.
  RaceChecker::Event checked_write_;
};

}  // namespace attnlab::emulator
