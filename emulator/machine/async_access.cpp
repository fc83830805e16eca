#include "emulator/machine/async_access.h"

#include <fmt/format.h>

#include "emulator/machine/access.h"
#include "emulator/machine/block.h"

namespace attnlab::emulator {
namespace {

std::string describe_line(const Warp& warp, uint32_t offset, bool writes) {
  return fmt::format("asynchronous {} of {} bytes at {}", writes ? "write" : "read",
                     AsyncAccess::line_bytes, warp.block().shared().explain(offset));
}

}  // namespace

RaceChecker::Event AsyncAccess::event(const Warp& warp, bool writes) const {
  RaceChecker::Event access =
      warp.block().races().event(warp.thread(lane_), warp.pc(), RaceChecker::asynchronous, writes);
  access.completion = completion_;
  return access;
}

void AsyncAccess::check_issuers(uint32_t offset, bool writes, RaceChecker::Event last_write) const {
  for (const Warp& warp : issuers_) {
    const RaceChecker& races = warp.block().races();
    if (!races.comes_before(last_write, event(warp, writes))) {
      report_race(warp, lane_, describe_line(warp, offset, writes), last_write);
    }
    if (races.needs_proxy_fence(last_write, warp.index())) {
      warp.fail(
          FaultKind::missing_fence, lane_,
          fmt::format("{}, with no fence.proxy.async since the write {}",
                      describe_line(warp, offset, writes), describe_author(warp, last_write)));
    }
  }
}

std::byte* AsyncAccess::locate(uint32_t offset, bool writes) {
  const Warp& warp = issuers_.front();
  SharedMemory& shared = warp.block().shared();
  RaceChecker& races = warp.block().races();
  if (!shared.holds(offset, line_bytes)) {
    warp.fail(FaultKind::out_of_bounds, lane_, describe_line(warp, offset, writes));
  }
  for (const RaceChecker::Cell& cell : races.cells(offset, line_bytes)) {
    if (cell.write != checked_write_) check_issuers(offset, writes, checked_write_ = cell.write);
  }
  const RaceChecker::Event access = event(warp, writes);
  if (const RaceChecker::Event* earlier = writes ? races.write(access, offset, line_bytes, false)
                                                 : races.read(access, offset, line_bytes)) {
    report_race(warp, lane_, describe_line(warp, offset, writes), *earlier);
  }
  return shared.at(offset);
}

}  // namespace attnlab::emulator
