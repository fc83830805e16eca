#include "emulator/machine/access.h"

#include <fmt/format.h>

#include <cstring>
#include <span>

#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

/// A thread's stack, or the kernel's arguments.
std::span<std::byte> private_memory(Warp& warp, Space space, int lane) {
  Launch& launch = warp.launch();
  if (space == Space::parameter) return launch.arguments;
  return {warp.local_memory(lane), launch.program.local_bytes};
}

std::string explain_address(Warp& warp, Space space, uint64_t address) {
  if (space == Space::shared) return warp.cluster().shared().explain_address(address);
  if (generic_base(space) == 0) return warp.launch().memory.explain(address);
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

/// If every lane's address is from `first` to `last`, turns them into offsets and finds the bytes.
ATTNLAB_VECTORIZED bool locate_all(uint64_t* __restrict addresses, uint64_t first, uint64_t last,
                                   uint64_t start, const std::byte* memory,
                                   const std::byte** __restrict bytes) {
  uint64_t signs = 0;
  for (int lane = 0; lane < warp_size; ++lane)
    signs |= (addresses[lane] - first) | (last - addresses[lane]);
  if (int64_t(signs) < 0) return false;
  for (int lane = 0; lane < warp_size; ++lane) bytes[lane] = memory + (addresses[lane] += start);
  return true;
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
    warp_.fail(FaultKind::misaligned, lane, describe(space, lane));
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
  Cluster& cluster = warp_.cluster();
  if (access_.manner == Manner::strong && lanes != 0) cluster.require_order();
  GlobalPort::Stretch stretch;
  const uint32_t whole = access_.size;
  const uint32_t* const used = used_;
  const bool writes = access_.writes;
  for (const int lane : Lanes(lanes)) {
    const uint64_t address = addresses_[lane];
    const uint32_t size = used != nullptr ? used[lane] : whole;
    if (!stretch.holds(address, size)) [[unlikely]] {
      stretch = cluster.global().find(address, size, writes);
      if (stretch.size == 0) {
        go_astray(Space::global, lane);
        continue;
      }
    }
    const std::byte* place = bytes_[lane] = stretch.at(address);
    if (stretch.footprint == nullptr) continue;
    writes ? stretch.footprint->write(place, size) : stretch.footprint->read(place, size);
  }
  const int sectors = counted ? count_sectors(addresses_, lanes) : 0;
  if (access_.reads) cluster.counters().sectors_read += sectors;
  if (access_.writes) cluster.counters().sectors_written += sectors;
  if (writes && lanes != 0) warp_.block().watchdog.note_store(addresses_[std::countr_zero(lanes)]);

  GlobalRaces* races = cluster.global_races();
  if (races == nullptr) return;
  watched_lanes_ = lanes & ~astray_lanes_;
  for (const int lane : Lanes(access_.reads ? watched_lanes_ : 0)) {
    const uint32_t size = used_ != nullptr ? used_[lane] : access_.size;
    if (const auto earlier = races->access(event(lane, access_.writes), bytes_[lane], size))
      report_race_of(Space::global, lane, *earlier);
  }
  if (access_.manner == Manner::strong && watched_lanes_ != 0) order_by_flags(*races);
  // An atomic was checked as a write, before what it read could order anything.
  if (access_.reads) watched_lanes_ = 0;
}

void Locations::order_by_flags(GlobalRaces& races) {
  const int first = first_lane(watched_lanes_);
  if (access_.reads && !access_.is_blind) {
    races.observe(event(first, false), nullptr);
    for (const int lane : Lanes(watched_lanes_)) races.observe(event(lane, false), bytes_[lane]);
  }
  if (access_.writes)
    races.publish(event(first, true),
                  std::has_single_bit(watched_lanes_) ? bytes_[first] : nullptr);
}

void Locations::locate_shared(LaneMask lanes) {
  Cluster& cluster = warp_.cluster();
  SharedMemory& shared = cluster.shared();
  const uint32_t rank = warp_.block().rank, start = shared.start_of(rank);
  const Extent part = shared.part_around(addresses_[first_lane(lanes) % warp_size]);
  const bool is_done = locate_all(addresses_.data(), part.offset, part.end() - access_.size, start,
                                  shared.at(0), bytes_.data());
  for (const int lane : Lanes(is_done ? 0 : lanes)) {
    uint64_t& address = addresses_[lane];
    if (shared.holds(address, access_.size)) {
      address += start;
    } else if (const std::optional<uint32_t> offset = shared.find(address, access_.size, rank)) {
      address = *offset;
      if (shared.block_of(*offset) != rank)
        cluster.visit(shared.block_of(*offset), event(lane, access_.writes));
    } else {
      go_astray(Space::shared, lane);
      continue;
    }
    bytes_[lane] = shared.at(address);
  }
  shared_lanes_ = lanes & ~astray_lanes_;
  if (access_.reads) check_shared_reads();
  cluster.counters().bank_conflicts += count_bank_conflicts(addresses_, lanes, access_.size);
}

void Locations::locate_private(Space space, LaneMask lanes) {
  const bool forbidden = space == Space::parameter && access_.writes;
  for (const int lane : Lanes(lanes)) {
    const std::span<std::byte> memory = private_memory(warp_, space, lane);
    const uint64_t offset = addresses_[lane];
    if (forbidden || offset >= memory.size() || memory.size() - offset < access_.size) {
      go_astray(space, lane);
    } else {
      bytes_[lane] = &memory[offset];
    }
  }
}

void Locations::go_astray(Space space, int lane) {
  static constexpr std::array<uint64_t, 2> zeros{}, poisoned{UINT64_MAX, UINT64_MAX};
  const bool is_waived = warp_.report(FaultKind::out_of_bounds, lane, warp_.pc(),
                                      [&] { return describe(space, lane); });
  bytes_[lane] = reinterpret_cast<const std::byte*>(is_waived ? &poisoned : &zeros);
  astray_lanes_ |= 1U << lane;
}

void Locations::check_write(int lane, const void* value) {
  const auto unchanged = [&] {
    return value != nullptr && same_element(bytes_[lane], value, access_.size);
  };
  if (is_shared(lane)) {
    if (const Event* earlier = warp_.cluster().shared_races().write(
            event(lane, true), addresses_[lane], access_.size, unchanged()))
      report_race_of(Space::shared, lane, *earlier);
  } else if (has_lane(watched_lanes_, lane)) {
    if (const auto earlier = warp_.cluster().global_races()->access(event(lane, true), bytes_[lane],
                                                                    access_.size, unchanged()))
      report_race_of(Space::global, lane, *earlier);
  }
}

LaneMask Locations::check_most_writes() {
  if (shared_lanes_ == 0) return watched_lanes_;
  return watched_lanes_ | warp_.cluster().shared_races().write_most(event(0, true), addresses_,
                                                                    shared_lanes_, access_.size);
}

void Locations::write(int lane, const void* value) {
  if (has_lane(astray_lanes_, lane)) return;
  check_write(lane, value);
  std::memcpy(const_cast<std::byte*>(bytes_[lane]), value, access_.size);
}

void Locations::write_lanes(LaneMask lanes, const void* values) {
  const LaneMask unchecked = check_most_writes();
  with_size(access_.size, [&](auto size) {
    for (const int lane : Lanes(lanes & ~astray_lanes_)) {
      const std::byte* value = static_cast<const std::byte*>(values) + lane * size;
      if (has_lane(unchecked, lane)) check_write(lane, value);
      std::memcpy(const_cast<std::byte*>(bytes_[lane]), value, size);
    }
  });
}

PerLane<uint32_t> Locations::reserve() {
  for (const int lane : Lanes(check_most_writes())) check_write(lane, nullptr);
  PerLane<uint32_t> offsets;
  std::ranges::copy(addresses_, offsets.begin());
  for (const int lane : Lanes(astray_lanes_)) offsets[lane] = 0;
  return offsets;
}

Event Locations::event(int lane, bool writes) const {
  return warp_.cluster().ordering().event(warp_.thread(lane), warp_.pc(), access_.manner, writes);
}

void Locations::check_shared_reads() {
  SharedRaces& races = warp_.cluster().shared_races();
  const Event first = event(0, false);
  for (const int lane : Lanes(races.read_most(first, addresses_, shared_lanes_, access_.size))) {
    if (const Event* earlier = races.read(first.later_lane(lane), addresses_[lane], access_.size))
      report_race_of(Space::shared, lane, *earlier);
  }
}

std::string Locations::describe(Space space, int lane) const {
  return fmt::format("{} of {} bytes at {}", access_.writes ? "write" : "read", access_.size,
                     is_shared(lane) ? warp_.cluster().shared().explain(addresses_[lane])
                                     : explain_address(warp_, space, addresses_[lane]));
}

void Locations::report_race_of(Space space, int lane, Event earlier) const {
  report_race(
      warp_, lane, space, access_.writes, [&] { return describe(space, lane); }, earlier);
}

void report_race(const Warp& warp, int lane, Space space, bool writes, const Detail& access,
                 Event earlier) {
  const auto author = [&] { return warp.cluster().describe_author(earlier, warp); };
  if (earlier.manner() < Manner::in_flight) {
    const bool is_copy = writes && earlier.writes() && earlier.pc() == warp.pc();
    if (is_copy && space == Space::shared && warp.launch().settings.repeats_work) return;
    const bool is_shared = space == Space::shared;
    const bool is_near = warp.cluster().ordering().is_of_this_cluster(earlier);
    if (!is_shared) {
      const bool is_update = is_near && earlier.writes() != writes &&
                             (writes ? earlier.pc() < warp.pc() : warp.pc() < earlier.pc());
      warp.cluster().faults().note_race({FaultKind::global_race, warp.pc(), earlier.pc()},
                                        is_update);
    }
    warp.report(is_shared ? FaultKind::shared_race : FaultKind::global_race, lane, earlier.pc(),
                [&] {
                  return fmt::format("{}, with no {} since the {} {}", access(),
                                     is_near ? "barrier" : "fence and atomic",
                                     earlier.writes() ? "write" : "read", author());
                });
    return;
  }
  const std::string_view opcode = warp.program().origins[earlier.pc()].opcode;
  warp.report(
      opcode.starts_with("wgmma") ? FaultKind::product_in_flight : FaultKind::copy_in_flight, lane,
      earlier.pc(),
      [&] { return fmt::format("{}, before the wait for the {} {}", access(), opcode, author()); });
}

uint32_t locate_shared(Warp& warp, int lane, uint32_t address, uint32_t size, Manner manner) {
  Cluster& cluster = warp.cluster();
  const auto describe = [&] {
    return fmt::format("read of {} bytes at {}", size, cluster.shared().explain_address(address));
  };
  if (address % size != 0) warp.fail(FaultKind::misaligned, lane, describe());
  const std::optional<uint32_t> offset = cluster.shared().find(address, size, warp.block().rank);
  if (!offset) warp.fail(FaultKind::out_of_bounds, lane, describe());
  const Event read = cluster.ordering().event(warp.thread(lane), warp.pc(), manner, false);
  if (const uint32_t rank = cluster.shared().block_of(*offset); rank != warp.block().rank)
    cluster.visit(rank, read);
  if (const Event* earlier = cluster.shared_races().read(read, *offset, size))
    report_race(warp, lane, Space::shared, false, describe, *earlier);
  return *offset;
}

void read_generic(Warp& warp, int lane, uint64_t address, void* to, size_t size) {
  const Space space = space_of(address);
  address -= generic_base(space);
  const std::byte* from = nullptr;
  if (space == Space::global) {
    Allocation* allocation = warp.launch().memory.find(address, size);
    if (allocation != nullptr) from = allocation->range(address, size);
  } else if (space == Space::shared) {
    SharedMemory& shared = warp.cluster().shared();
    if (const auto offset = shared.find(address, size, warp.block().rank))
      from = shared.at(*offset);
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
