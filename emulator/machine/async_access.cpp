#include "emulator/machine/async_access.h"

#include <fmt/format.h>

#include <cstring>

#include "emulator/machine/access.h"
#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

std::string describe_line(const std::string& place, bool writes) {
  return fmt::format("asynchronous {} of {} bytes at {}", writes ? "write" : "read",
                     AsyncAccess::line_bytes, place);
}

Detail line_at(const Warp& warp, uint32_t offset, bool writes) {
  return [&warp, offset, writes] {
    return describe_line(warp.cluster().shared().explain(offset), writes);
  };
}

}  // namespace

Event AsyncAccess::event(const Warp& warp, bool writes) const {
  return {completion_, warp.pc(), warp.thread(lane_), Manner::asynchronous, writes};
}

void AsyncAccess::check_issuers(uint32_t offset, bool writes, Event last_write) const {
  for (const Warp& warp : issuers_) {
    const Ordering& ordering = warp.cluster().ordering();
    if (!ordering.comes_before(last_write, warp.thread(lane_))) {
      report_race(warp, lane_, Space::shared, writes, line_at(warp, offset, writes), last_write);
    } else if (ordering.needs_proxy_fence(last_write, warp.id())) {
      warp.report(FaultKind::missing_fence, lane_, last_write.pc(), [&] {
        return fmt::format("{}, with no fence.proxy.async since the write {}",
                           line_at(warp, offset, writes)(),
                           warp.cluster().describe_author(last_write, warp));
      });
    }
  }
}

std::byte* AsyncAccess::locate(uint32_t address, bool writes) {
  const Warp& warp = issuers_.front();
  SharedMemory& shared = warp.cluster().shared();
  SharedRaces& races = warp.cluster().shared_races();
  const std::optional<uint32_t> found = shared.find(address, line_bytes, warp.block().rank);
  if (!found) fail_out_of_bounds(address, writes);
  const uint32_t offset = *found;
  for (const Shadow::Cell& cell : races.cells(offset, line_bytes)) {
    if (cell.write != checked_write_) check_issuers(offset, writes, checked_write_ = cell.write);
  }
  const Event access = event(warp, writes);
  if (const Event* earlier = writes ? races.write(access, offset, line_bytes, false)
                                    : races.read(access, offset, line_bytes))
    report_race(warp, lane_, Space::shared, writes, line_at(warp, offset, writes), *earlier);
  return shared.at(offset);
}

void AsyncAccess::read_lines(std::span<const uint32_t> addresses, void* to) {
  const Warp& warp = issuers_.front();
  SharedMemory& shared = warp.cluster().shared();
  SharedRaces& races = warp.cluster().shared_races();
  const Event access = event(warp, false);
  const uint32_t start = shared.start_of(warp.block().rank);
  auto* next = static_cast<std::byte*>(to);
  for (const uint32_t address : addresses) {
    const uint32_t offset = start + address;
    if (!shared.holds(address, line_bytes)) fail_out_of_bounds(address, false);
    for (Shadow::Cell& cell : races.cells(offset, line_bytes)) {
      if (cell.write != checked_write_) check_issuers(offset, false, checked_write_ = cell.write);
      races.remember_read(cell, access);
    }
    std::memcpy(next, shared.at(offset), line_bytes);
    next += line_bytes;
  }
}

void AsyncAccess::fail_out_of_bounds(uint32_t address, bool writes) const {
  const Warp& warp = issuers_.front();
  warp.fail(FaultKind::out_of_bounds, lane_,
            describe_line(warp.cluster().shared().explain_address(address), writes));
}

GlobalRange::GlobalRange(Warp& warp, int lane, uint64_t address, uint64_t size, bool writes)
    : warp_(warp), lane_(lane), address_(address) {
  const GlobalMemory& memory = warp.launch().memory;
  if (memory.find(address, size) == nullptr) {
    warp.fail(FaultKind::out_of_bounds, lane,
              fmt::format("bulk {} of {} bytes at {}", writes ? "write" : "read", size,
                          memory.explain(address)));
  }
  attnlab_emulator_counters& counters = warp.cluster().counters();
  (writes ? counters.sectors_written : counters.sectors_read) +=
      (address + size - 1) / 32 - address / 32 + 1;
  if (writes) warp.block().watchdog.note_store(address);
}

const std::byte* GlobalRange::read(uint64_t at, uint32_t size, Manner manner) {
  return locate(at, nullptr, size, manner);
}

void GlobalRange::write(uint64_t at, const void* value, uint32_t size, Manner manner) {
  std::memcpy(locate(at, value, size, manner), value, size);
}

std::byte* GlobalRange::locate(uint64_t at, const void* value, uint32_t size, Manner manner) {
  Cluster& cluster = warp_.cluster();
  const bool writes = value != nullptr;
  const GlobalPort::Stretch stretch = cluster.global().find(address_ + at, size, writes);
  std::byte* place = stretch.at(address_ + at);
  if (stretch.footprint != nullptr)
    writes ? stretch.footprint->write(place, size) : stretch.footprint->read(place, size);
  GlobalRaces* races = cluster.global_races();
  if (races == nullptr) return place;
  const Event event = cluster.ordering().event(warp_.thread(lane_), warp_.pc(), manner, writes);
  if (const auto earlier =
          races->access(event, place, size, writes && std::memcmp(place, value, size) == 0)) {
    const auto describe = [&] {
      return describe_line(warp_.launch().memory.explain(address_ + at), writes);
    };
    report_race(warp_, lane_, Space::global, writes, describe, *earlier);
  }
  return place;
}

}  // namespace attnlab::emulator
