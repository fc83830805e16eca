#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "emulator/machine/shadow.h"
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
  AsyncAccess(std::span<Warp> issuers, int lane, Completion completion)
      : issuers_(issuers), lane_(lane), completion_(completion) {}

  const std::byte* read(uint32_t address) { return locate(address, false); }
  /// The lines at these addresses of the block, end to end.
  void read_lines(std::span<const uint32_t> addresses, void* to);
  std::byte* write(uint32_t address) { return locate(address, true); }

 private:
  std::byte* locate(uint32_t address, bool writes);
  [[noreturn]] void fail_out_of_bounds(uint32_t address, bool writes) const;
  void check_issuers(uint32_t offset, bool writes, Event last_write) const;
  Event event(const Warp& warp, bool writes) const;

  std::span<Warp> issuers_;
  int lane_;
  Completion completion_;
  /// The write that was checked last. Neighbouring lines mostly share it, and skip the check.
  Event checked_write_;
};

/// Contiguous global memory that one lane's bulk copy moves, a line at a time. For races it counts
/// as that lane's own access.
class GlobalRange {
 public:
  /// Checks the bounds and counts the sectors.
  GlobalRange(Warp& warp, int lane, uint64_t address, uint64_t size, bool writes);

  /// Each takes up to 16 bytes from a multiple of 16 on.
  const std::byte* read(uint64_t at, uint32_t size, Manner manner);
  void write(uint64_t at, const void* value, uint32_t size, Manner manner);

 private:
  std::byte* locate(uint64_t at, const void* value, uint32_t size, Manner manner);

  Warp& warp_;
  int lane_;
  uint64_t address_;
};

}  // namespace attnlab::emulator
