// A warp's access to memory, with the checks and the counting that every such instruction shares.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include "emulator/machine/lanes.h"
#include "emulator/machine/shadow.h"
#include "emulator/machine/warp.h"

namespace attnlab::emulator {

class GlobalRaces;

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
  Manner manner = Manner::plain;
  /// An atomic whose result is unused tells its thread nothing of what came before.
  bool is_blind = false;
};

/// Each lane's bytes for one execution of an Access. The constructor checks bounds and alignment,
/// counts sectors and bank conflicts, and checks reads for races. `write` checks each write.
///
/// A lane that is out of bounds writes nowhere. It reads zeros, which as an index or a length lead
/// to no further fault. Where the fault is waived it reads poison, so that any use of it shows.
class Locations {
 public:
  /// If `used` is given, a lane touches only the first `used[lane]` bytes of its global access.
  Locations(Warp& warp, const Access& access, LaneMask lanes, const uint32_t* used = nullptr);

  bool is_shared(int lane) const { return has_lane(shared_lanes_, lane); }
  const std::byte* read(int lane) const { return bytes_[lane]; }
  void write(int lane, const void* value);
  /// `values` has those of all 32 lanes, end to end. `lanes` are the constructor's.
  void write_lanes(LaneMask lanes, const void* values);
  /// Marks the shared bytes as the targets of asynchronous copies, and returns their offsets. A
  /// lane that is out of bounds gets offset 0, which belongs to no variable.
  PerLane<uint32_t> reserve();

 private:
  void locate(Space space, LaneMask lanes);
  void locate_global(LaneMask lanes, bool counted);
  void locate_shared(LaneMask lanes);
  void locate_private(Space space, LaneMask lanes);
  [[gnu::noinline]] void go_astray(Space space, int lane);
  void order_by_flags(GlobalRaces& races);

  Event event(int lane, bool writes) const;
  void check_shared_reads();
  /// Returns the lanes that are left for `check_write`, whose value may be null if it is unknown.
  LaneMask check_most_writes();
  void check_write(int lane, const void* value);
  std::string describe(Space space, int lane) const;
  [[gnu::noinline]] void report_race_of(Space space, int lane, Event earlier) const;

  Warp& warp_;
  const Access& access_;
  const uint32_t* used_;
  bool all_aligned_ = false;
  LaneMask shared_lanes_ = 0, astray_lanes_ = 0;
  /// Those whose global accesses are checked for races.
  LaneMask watched_lanes_ = 0;
  /// Of shared memory, the offsets once they are found.
  PerLane<uint64_t> addresses_;
  PerLane<const std::byte*> bytes_;
};

inline uint64_t address_in(Warp& warp, int lane, Address address) {
  const uint64_t sum = warp.get(address.base, lane) + address.offset;
  return address.base.wide ? sum : uint32_t(sum);
}

/// Reports that an access to `space`, which `access` describes, races with `earlier`.
void report_race(const Warp& warp, int lane, Space space, bool writes, const Detail& access,
                 Event earlier);

/// Reads bytes for one lane from a generic address, as the device's library functions do.
void read_generic(Warp& warp, int lane, uint64_t address, void* to, size_t size);

/// The offset of one lane's aligned read in shared memory, which is checked for races.
uint32_t locate_shared(Warp& warp, int lane, uint32_t address, uint32_t size, Manner manner);

// What a warp's access costs in the memory system.

/// The distinct 32-byte sectors under aligned accesses at `addresses`.
int count_sectors(const PerLane<uint64_t>& addresses, LaneMask lanes);

/// Shared memory's 32 banks of 4 bytes serve lanes in groups: 32 lanes at up to 4 bytes each, 16 at
/// 8 bytes, 8 at 16. Returns the passes that the groups need beyond one each.
int count_bank_conflicts(const PerLane<uint64_t>& offsets, LaneMask lanes, uint32_t size);

}  // namespace attnlab::emulator
