#include "emulator/machine/access.h"

#include <fmt/format.h>

#include <cstring>
#include <span>

#include "emulator/machine/block.h"

namespace attnlab::emulator {
namespace {

/// A thread's stack, or the kernel's arguments.
std::span<std::byte> private_memory(Warp& warp, Space space, int lane) {
  Launch& launch = warp.block().launch();
  if (space == Space::parameter) return launch.arguments;
  return {warp.local_memory(lane), launch.program.local_bytes};
}

std::string explain_address(Warp& warp, Space space, uint64_t address) {
  if (space == Space::shared) return warp.block().shared().explain(address);
  if (generic_base(space) == 0) return warp.block().launch().memory.explain(address);
  return fmt::format("offset {} of {} bytes of {}", int64_t(address),
                     private_memory(warp, space, 0).size(),
                     space == Space::local ? "local memory" : "read-only kernel parameters");
}

/// Returns the bits that are set in any address. A 32-bit address wraps around.
template <class Word>
ATTNLAB_VECTORIZED uint64_t add_offset(const Word* bases, Word offset,
                                       uint64_t* __restrict addresses) {
  uint64_t any_bits = 0;
  for (int lane = 0; lane < warp_size; ++lane)
    any_bits |= addresses[lane] = Word(bases[lane] + offset);
  return any_bits;
}

/// Hands `use` the size as a constant, so that copying or comparing that many bytes needs no call.
template <class Use>
auto with_size(uint32_t size, Use use) {
  if (size == 16) return use(std::integral_constant<size_t, 16>{});
  if (size == 8) return use(std::integral_constant<size_t, 8>{});
  if (size == 4) return use(std::integral_constant<size_t, 4>{});
  if (size == 2) return use(std::integral_constant<size_t, 2>{});
  return use(std::integral_constant<size_t, 1>{});
}

bool same_element(const void* a, const void* b, uint32_t bytes) {
  return with_size(bytes, [&](auto size) { return std::memcmp(a, b, size) == 0; });
}

}  // namespace

Space space_of(uint64_t generic_address) {
  for (const Space space : {Space::shared, Space::local, Space::parameter}) {
    // The 2 GiB below a base belong to its space too, so that a negative index is reported there.
    if (generic_address - generic_base(space) + (1U << 31) < uint64_t{1} << 32) return space;
  }
  return Space::global;
}

Locations::Locations(Warp& warp, const Access& access, LaneMask lanes, const uint32_t* used)
    : warp_(warp), access_(access), used_(used) {
  const auto [base, offset] = access.address;
  const uint64_t any_bits =
      base.wide ? add_offset<uint64_t>(warp.row<uint64_t>(base), offset, addresses_.data())
                : add_offset<uint32_t>(warp.row(base), offset, addresses_.data());
  all_aligned_ = (any_bits & (access.size - 1)) == 0;
  if (access.space != Space::generic) {
    locate(access.space, lanes);
    return;
  }
  while (lanes != 0) {
    const Space space = space_of(addresses_[first_lane(lanes)]);
    LaneMask alike = 0;
    for (const int lane : Lanes(lanes)) {
      if (space_of(addresses_[lane]) != space) continue;
      addresses_[lane] -= generic_base(space);
      alike |= 1U << lane;
    }
    locate(space, alike);
    lanes &= ~alike;
  }
}

void Locations::locate(Space space, LaneMask lanes) {
  for (const int lane : Lanes(all_aligned_ ? 0 : lanes)) {
    if ((addresses_[lane] & (access_.size - 1)) == 0) continue;
    fail(FaultKind::misaligned, lane, explain_address(warp_, space, addresses_[lane]));
  }
  if (space == Space::shared) {
    locate_shared(lanes);
  } else if (generic_base(space) == 0) {
    locate_global(lanes, space == Space::global);
  } else {
    locate_private(space, lanes);
  }
}

void Locations::locate_global(LaneMask lanes, bool counted) {
  Launch& launch = warp_.block().launch();
  Window window;
  for (const int lane : Lanes(lanes)) {
    const uint64_t address = addresses_[lane];
    const uint32_t size = used_ != nullptr ? used_[lane] : access_.size;
    if (!window.holds(address, size)) {
      Allocation* allocation = launch.memory.find(address, size);
      if (allocation == nullptr)
        fail(FaultKind::out_of_bounds, lane, launch.memory.explain(address));
      window = allocation->window(address);
    }
    bytes_[lane] = window.at(address);
  }
  const int sectors = counted ? count_sectors(addresses_, lanes) : 0;
  if (access_.reads) launch.counters.sectors_read += sectors;
  if (access_.writes) launch.counters.sectors_written += sectors;
}

void Locations::locate_shared(LaneMask lanes) {
  SharedMemory& shared = warp_.block().shared();
  for (const int lane : Lanes(lanes)) {
    const uint64_t offset = addresses_[lane];
    if (!shared.holds(offset, access_.size)) {
      fail(FaultKind::out_of_bounds, lane, shared.explain(offset));
    }
    bytes_[lane] = shared.at(offset);
  }
  shared_lanes_ = lanes;
  if (access_.reads) check_reads();
  warp_.block().launch().counters.bank_conflicts +=
      count_bank_conflicts(addresses_, lanes, access_.size);
}

void Locations::locate_private(Space space, LaneMask lanes) {
  const bool forbidden = space == Space::parameter && access_.writes;
  for (const int lane : Lanes(lanes)) {
    const std::span<std::byte> memory = private_memory(warp_, space, lane);
    const uint64_t offset = addresses_[lane];
    if (forbidden || offset >= memory.size() || memory.size() - offset < access_.size) {
      fail(FaultKind::out_of_bounds, lane, explain_address(warp_, space, offset));
    }
    bytes_[lane] = &memory[offset];
  }
}

[[gnu::flatten]] void Locations::write(int lane, const void* value) {
  if (is_shared(lane)) check_write(lane, same_element(bytes_[lane], value, access_.size));
  with_size(access_.size, [&](auto size) { std::memcpy(bytes_[lane], value, size); });
}

[[gnu::flatten]] PerLane<uint32_t> Locations::reserve() {
  PerLane<uint32_t> offsets{};
  for (const int lane : Lanes(shared_lanes_)) {
    check_write(lane, false);
    offsets[lane] = addresses_[lane];
  }
  return offsets;
}

[[gnu::flatten]] void Locations::check_reads() {
  RaceChecker& races = warp_.block().races();
  const RaceChecker::Event first = races.event(warp_.thread(0), warp_.pc(), access_.manner, false);
  const uint32_t size = access_.size;
  for (const int lane : Lanes(shared_lanes_)) {
    RaceChecker::Event read = first;
    read.thread += lane;
    if (const auto* earlier = races.read(read, addresses_[lane], size)) fail_race(lane, *earlier);
  }
}

void Locations::check_write(int lane, bool unchanged) {
  RaceChecker& races = warp_.block().races();
  const RaceChecker::Event write =
      races.event(warp_.thread(lane), warp_.pc(), access_.manner, true);
  if (const auto* earlier = races.write(write, addresses_[lane], access_.size, unchanged)) {
    fail_race(lane, *earlier);
  }
}

std::string Locations::describe(const std::string& place) const {
  return fmt::format("{} of {} bytes at {}", access_.writes ? "write" : "read", access_.size,
                     place);
}

void Locations::fail(FaultKind kind, int lane, const std::string& place) const {
  warp_.fail(kind, lane, describe(place));
}

void Locations::fail_race(int lane, RaceChecker::Event earlier) const {
  report_race(warp_, lane, describe(warp_.block().shared().explain(addresses_[lane])), earlier);
}

std::string describe_author(const Warp& warp, RaceChecker::Event event) {
  const Launch& launch = warp.block().launch();
  return fmt::format("by thread {} at {}", to_string(launch.block.point(event.thread)),
                     launch.program.source_of(event.pc));
}

void report_race(const Warp& warp, int lane, const std::string& access,
                 RaceChecker::Event earlier) {
  const std::string author = describe_author(warp, earlier);
  if (earlier.manner < RaceChecker::in_flight) {
    warp.fail(FaultKind::race, lane,
              fmt::format("{}, with no barrier since the {} {}", access,
                          earlier.writes ? "write" : "read", author));
  }
  const std::string_view opcode = warp.program().code[earlier.pc].name;
  warp.fail(opcode.starts_with("wgmma") ? FaultKind::product_in_flight : FaultKind::copy_in_flight,
            lane, fmt::format("{}, before the wait for the {} {}", access, opcode, author));
}

void read_generic(Warp& warp, int lane, uint64_t address, void* to, size_t size) {
  const Space space = space_of(address);
  address -= generic_base(space);
  const std::byte* from = nullptr;
  if (space == Space::global) {
    Allocation* allocation = warp.block().launch().memory.find(address, size);
    if (allocation != nullptr) from = allocation->range(address, size);
  } else if (space == Space::shared) {
    if (warp.block().shared().holds(address, size)) from = warp.block().shared().at(address);
  } else {
    const std::span<std::byte> memory = private_memory(warp, space, lane);
    if (address < memory.size() && size <= memory.size() - address) from = &memory[address];
  }
  if (from == nullptr) {
    warp.fail(FaultKind::out_of_bounds, lane, "read at " + explain_address(warp, space, address));
  }
  std::memcpy(to, from, size);
}

}  // namespace attnlab::emulator
