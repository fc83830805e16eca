#include "emulator/machine/mbarriers.h"

#include <fmt/format.h>

#include <cstdlib>
#include <cstring>

#include "emulator/machine/access.h"
#include "emulator/machine/block.h"

namespace attnlab::emulator {
namespace {

/// The most arrivals, and the most bytes, that a phase can expect.
constexpr int64_t max_mbarrier_count = (1 << 20) - 1;

/// An mbarrier's state is kept elsewhere. Its 8 shared bytes hold this mark, so an overwrite shows.
constexpr uint64_t mbarrier_mark = 0xFFFF'BA22'FFFF'BA22;

uint32_t mbarrier_offset(Warp& warp, const Locations& objects, int lane) {
  if (!objects.is_shared(lane)) {
    warp.fail(FaultKind::mbarrier_misuse, lane, "the address is not in shared memory");
  }
  return objects.read(lane) - warp.block().shared().at(0);
}

}  // namespace

Mbarrier::Mbarrier(Warp& warp, int lane, uint32_t offset, uint32_t count)
    : offset_(offset),
      expected_(count),
      pending_(count),
      current_{.completion = warp.block().races().new_completion()},
      previous_{.completion = warp.block().races().new_completion()} {
  if (count == 0 || count > max_mbarrier_count) fail(warp, lane, "a count is from 1 to 2^20 - 1");
}

void Mbarrier::release(Warp& warp) { warp.block().races().release(warp.index(), current_.clock); }

void Mbarrier::arrive(Warp& warp, int lane, Arrival arrival) {
  if (!previous_awaited_)
    fail(warp, lane, "an arrival before anyone has waited for the last phase");
  if (arrival.count == 0 || arrival.count > pending_) {
    fail(warp, lane, fmt::format("an arrival that counts for {} threads", arrival.count));
  }
  if (arrival.releases) release(warp);
  if (arrival.drops) expected_ -= arrival.count;
  pending_ -= arrival.count;
  end_phase_if_due(warp, lane);
}

void Mbarrier::expect_bytes(Warp& warp, int lane, int64_t bytes) {
  pending_bytes_ += bytes;
  if (std::abs(pending_bytes_) > max_mbarrier_count) fail(warp, lane, "2^20 bytes or more pending");
  end_phase_if_due(warp, lane);
}

RaceChecker::Completion Mbarrier::receive_copy(Warp& warp, int lane, uint32_t bytes) {
  const RaceChecker::Completion completion = current_.completion;
  expect_bytes(warp, lane, -int64_t{bytes});
  return completion;
}

void Mbarrier::end_phase_if_due(Warp& warp, int lane) {
  if (pending_ > 0 || pending_bytes_ > 0) return;
  if (pending_bytes_ < 0) fail(warp, lane, "copies bring more bytes than were expected");
  previous_ = current_;
  previous_awaited_ = false;
  current_.completion = warp.block().races().new_completion();
  pending_ = expected_;
  ++phase_;
  warp.block().wake_warps();
}

void Mbarrier::pass(Warp& warp, bool acquires) {
  previous_awaited_ = true;
  warp.block().races().learn(warp.index(), previous_.completion);
  if (acquires) warp.block().races().acquire(warp.index(), previous_.clock);
}

std::string Mbarrier::describe(Block& block) const {
  return fmt::format("the mbarrier at {} lacks {} of {} arrivals and {} bytes in phase {}",
                     block.shared().explain(offset_), pending_, expected_, pending_bytes_, phase_);
}

void Mbarrier::fail(Warp& warp, int lane, std::string_view reason) const {
  warp.fail(FaultKind::mbarrier_misuse, lane,
            fmt::format("{}: {}", reason, describe(warp.block())));
}

void Mbarriers::initialize(Warp& warp, Space space, Address address, Register count) {
  const Access access{.space = space, .address = address, .size = 8, .writes = true};
  Locations objects(warp, access, warp.active());
  for (const int lane : Lanes(warp.active())) {
    const uint32_t offset = mbarrier_offset(warp, objects, lane);
    objects.write(lane, &mbarrier_mark);
    barriers_.insert_or_assign(offset, Mbarrier(warp, lane, offset, warp.row(count)[lane]));
  }
}

void Mbarriers::invalidate(Warp& warp, Space space, Address address) {
  find(warp, space, address);
  const Access access{.space = space, .address = address, .size = 8, .writes = true};
  Locations objects(warp, access, warp.active());
  const uint64_t poisoned = UINT64_MAX;
  for (const int lane : Lanes(warp.active())) objects.write(lane, &poisoned);
}

PerLane<Mbarrier*> Mbarriers::find(Warp& warp, Space space, Address address) {
  const Access access{
      .space = space, .address = address, .size = 8, .reads = true, .manner = RaceChecker::strong};
  const Locations objects(warp, access, warp.active());
  PerLane<Mbarrier*> found{};
  for (const int lane : Lanes(warp.active())) {
    const uint32_t offset = mbarrier_offset(warp, objects, lane);
    const auto entry = barriers_.find(offset);
    if (entry == barriers_.end() || std::memcmp(objects.read(lane), &mbarrier_mark, 8) != 0) {
      warp.fail(FaultKind::mbarrier_misuse, lane,
                "no initialised mbarrier is at " + warp.block().shared().explain(offset));
    }
    found[lane] = &entry->second;
  }
  return found;
}

void Mbarriers::report_deadlock(Warp& warp, int lane, const Mbarrier& awaited) const {
  std::string detail = awaited.describe(warp.block());
  for (const auto& [offset, other] : barriers_) {
    if (&other != &awaited && other.lacks_only_bytes())
      detail += "; " + other.describe(warp.block());
  }
  warp.fail(FaultKind::deadlock, lane, detail);
}

}  // namespace attnlab::emulator
