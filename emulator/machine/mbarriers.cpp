#include "emulator/machine/mbarriers.h"

#include <fmt/format.h>

#include <cstdlib>
#include <cstring>

#include "emulator/machine/access.h"
#include "emulator/machine/cluster.h"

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
  return objects.read(lane) - warp.cluster().shared().at(0);
}

}  // namespace

Mbarrier::Mbarrier(Warp& warp, int lane, uint32_t offset, uint32_t count)
    : offset_(offset),
      expected_(count),
      pending_(count),
      current_{.completion = warp.cluster().ordering().new_completion()},
      previous_{.completion = warp.cluster().ordering().new_completion()} {
  if (count == 0 || count > max_mbarrier_count) fail(warp, lane, "a count is from 1 to 2^20 - 1");
}

void Mbarrier::release(Warp& warp) { warp.cluster().ordering().release(warp.id(), current_.clock); }

void Mbarrier::arrive(Warp& warp, int lane, Arrival arrival) {
  if (!previous_awaited_)
    fail(warp, lane, "an arrival before anyone has waited for the last phase");
  if (arrival.count == 0 || arrival.count > pending_) {
    fail(warp, lane, fmt::format("an arrival that counts for {} threads", arrival.count));
  }
  if (arrival.releases) release(warp);
  if (arrival.drops) expected_ -= arrival.count;
  pending_ -= arrival.count;
  end_phase_if_due(warp);
}

void Mbarrier::expect_bytes(Warp& warp, int lane, int64_t bytes) {
  pending_bytes_ += bytes;
  last_count_ = {warp.thread(lane), warp.pc()};
  if (std::abs(pending_bytes_) > max_mbarrier_count) fail(warp, lane, "2^20 bytes or more pending");
  end_phase_if_due(warp);
}

Completion Mbarrier::receive_copy(Warp& warp, int lane, uint32_t bytes) {
  const Completion completion = current_.completion;
  expect_bytes(warp, lane, -int64_t{bytes});
  return completion;
}

void Mbarrier::end_phase_if_due(Warp& warp) {
  // Bytes may come before they are expected, which leaves the count negative for a while.
  if (pending_ > 0 || pending_bytes_ != 0) return;
  previous_ = current_;
  previous_awaited_ = false;
  current_.completion = warp.cluster().ordering().new_completion();
  pending_ = expected_;
  ++phase_;
  warp.cluster().wake_warps();
}

void Mbarrier::pass(Warp& warp, bool acquires) {
  previous_awaited_ = true;
  warp.cluster().ordering().learn(warp.id(), previous_.completion);
  if (acquires) warp.cluster().ordering().acquire(warp.id(), previous_.clock);
}

std::string Mbarrier::describe(const Warp& warp) const {
  return fmt::format("the mbarrier at {} lacks {} of {} arrivals and {} bytes in phase {}",
                     warp.cluster().shared().explain(offset_), pending_, expected_, pending_bytes_,
                     phase_);
}

void Mbarrier::fail_if_overfull(const Warp& any) const {
  if (pending_ > 0 || pending_bytes_ >= 0) return;
  any.cluster().fail(FaultKind::mbarrier_misuse, last_count_,
                     "copies bring more bytes than were expected: " + describe(any));
}

void Mbarrier::fail(Warp& warp, int lane, std::string_view reason) const {
  warp.fail(FaultKind::mbarrier_misuse, lane, fmt::format("{}: {}", reason, describe(warp)));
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
      .space = space, .address = address, .size = 8, .reads = true, .manner = Manner::strong};
  const Locations objects(warp, access, warp.active());
  PerLane<Mbarrier*> found{};
  for (const int lane : Lanes(warp.active()))
    found[lane] = &at(warp, lane, mbarrier_offset(warp, objects, lane));
  return found;
}

Mbarrier& Mbarriers::find(Warp& warp, int lane, uint32_t address) {
  return at(warp, lane, locate_shared(warp, lane, address, 8, Manner::strong));
}

Mbarrier& Mbarriers::at(Warp& warp, int lane, uint32_t offset) {
  SharedMemory& shared = warp.cluster().shared();
  const auto entry = barriers_.find(offset);
  if (entry == barriers_.end() || std::memcmp(shared.at(offset), &mbarrier_mark, 8) != 0) {
    warp.fail(FaultKind::mbarrier_misuse, lane,
              "no initialised mbarrier is at " + shared.explain(offset));
  }
  return entry->second;
}

void Mbarriers::report_deadlock(Warp& warp, int lane, const Mbarrier& awaited) const {
  fail_if_overfull(warp);
  std::string detail = awaited.describe(warp);
  for (const auto& [offset, other] : barriers_) {
    if (&other != &awaited && other.lacks_only_bytes()) detail += "; " + other.describe(warp);
  }
  warp.fail(FaultKind::deadlock, lane, detail);
}

}  // namespace attnlab::emulator
