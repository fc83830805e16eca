// A warp's access to memory, with the checks and the counting that every such instruction shares.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include "emulator/machine/lanes.h"
#include "emulator/machine/race_checker.h"
#include "emulator/machine/warp.h"

namespace attnlab::emulator {

/// What `cvta` adds to an address in `space` to make it generic: 0 for global and constant memory.
constexpr uint64_t generic_base(Space space) {
  const bool windowed =
      space == Space::shared || space == Space::local || space == Space::parameter;
  return windowed ? uint64_t{0xE0 + uint32_t(space)} << 48 : 0;
}
Space space_of(uint64_t generic_address);

struct Access {
  Space space = Space::generic;
  Address address;
  /// Bytes per lane, and their alignment: a power of two up to 16.
  uint32_t size = 0;
  bool reads = false, writes = false;
  RaceChecker::Manner manner = RaceChecker::plain;
};

/// Each lane's bytes for one execution of an Access. The constructor checks bounds and alignment,
/// counts sectors and bank conflicts, and checks reads for races. `write` checks each write.
class Locations {
 public:
  /// If `used` is given, a lane touches only the first `used[lane]` bytes of its global access.
  Locations(Warp& warp, const Access& access, LaneMask lanes, const uint32_t* used = nullptr);

  bool is_shared(int lane) const { return has_lane(shared_lanes_, lane); }
  const std::byte* read(int lane) const { return bytes_[lane]; }
  void write(int lane, const void* value);
  /// Marks the shared bytes as the targets of asynchronous copies, and returns their offsets.
  PerLane<uint32_t> reserve();

 private:
  void locate(Space space, LaneMask lanes);
  void locate_global(LaneMask lanes, bool counted);
  void locate_shared(LaneMask lanes);
  void locate_private(Space space, LaneMask lanes);

  void check_reads();
  void check_write(int lane, bool unchanged);
  std::string describe(const std::string& place) const;
  [[noreturn, gnu::noinline]] void fail(FaultKind kind, int lane, const std::string& place) const;
  [[noreturn, gnu::noinline]] void fail_race(int lane, RaceChecker::Event earlier) const;

  Warp& warp_;
  const Access& access_;
  const uint32_t* used_;
  bool all_aligned_ = false;
  LaneMask shared_lanes_ = 0;
  PerLane<uint64_t> addresses_;
  PerLane<std::byte*> bytes_;
};

/// "by thread (0,0,0) at file.cu:1".
std::string describe_author(const Warp& warp, RaceChecker::Event event);

/// Throws the Fault for an access, described by `access`, that races with `earlier`.
[[noreturn]] void report_race(const Warp& warp, int lane, const std::string& access,
                              RaceChecker::Event earlier);

/// Reads bytes for one lane from a generic address, as the device's library functions do.
void read_generic(Warp& warp, int lane, uint64_t address, void* to, size_t size);

// What a warp's access costs in the memory system.

/// The distinct 32-byte sectors under aligned accesses at `addresses`.
int count_sectors(const PerLane<uint64_t>& addresses, LaneMask lanes);

/// Shared memory's 32 banks of 4 bytes serve lanes in groups: 32 lanes at up to 4 bytes each, 16 at
/// 8 bytes, 8 at 16. Returns the passes that the groups need beyond one each.
int count_bank_conflicts(const PerLane<uint64_t>& offsets, LaneMask lanes, uint32_t size);

}  // namespace attnlab::emulator
