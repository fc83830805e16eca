#include "emulator/machine/barriers.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "emulator/machine/block.h"

namespace attnlab::emulator {

void Barriers::check_agreement(const Barrier& barrier, const Warp& warp, const Arrival& arrival) {
  const int lane = first_lane(warp.active());
  if (barrier.warps != 0 && barrier.expected_threads != arrival.expected_threads) {
    warp.fail(FaultKind::divergent_barrier, lane,
              fmt::format("warps disagree on the thread count of barrier {}", arrival.barrier));
  }
  if (barrier.waiters.empty()) return;
  const Waiter& first = barrier.waiters.front();
  if (arrival.aligned && first.arrival.aligned && first.warp->pc() != warp.pc()) {
    // Blame the lower warp, so that the report does not depend on which came first.
    const auto [low, high] = std::minmax<const Warp*>({first.warp, &warp});
    low->fail(FaultKind::divergent_barrier, first_lane(low->live()),
              fmt::format("warp {} waits at another barrier, at {}", high->index(),
                          warp.program().source_of(high->pc())));
  }
}

void Barriers::arrive(Warp& warp, Arrival arrival) {
  if (arrival.barrier >= count || arrival.expected_threads % warp_size != 0) {
    warp.fail(FaultKind::illegal_operand, first_lane(warp.active()),
              fmt::format("barrier {} for {} threads: there are 16 barriers, for whole warps",
                          arrival.barrier, arrival.expected_threads));
  }
  Barrier& barrier = barriers_[arrival.barrier];
  check_agreement(barrier, warp, arrival);
  barrier.expected_threads = arrival.expected_threads;
  ++barrier.warps;
  barrier.tally.threads += std::popcount(warp.live());
  barrier.tally.votes += std::popcount(arrival.votes & warp.live());
  warp.block().races().release(warp.index(), barrier.clock);
  if (arrival.waits) {
    warp.hold(true);
    barrier.waiters.push_back({&warp, std::move(arrival)});
  }
  release_if_complete(barrier, warp.block());
}

void Barriers::leave(Warp& warp) {
  for (Barrier& barrier : barriers_) {
    if (barrier.warps != 0) release_if_complete(barrier, warp.block());
  }
}

void Barriers::account_for_exited(Barrier& barrier, Block& block) {
  const uint64_t exited = block.launch().block.volume() - barrier.tally.threads;
  if (exited == 0) return;
  const Warp* blamed = nullptr;
  for (const Waiter& waiter : barrier.waiters) {
    if (blamed == nullptr || waiter.warp < blamed) blamed = waiter.warp;
  }
  if (blamed != nullptr && !block.launch().settings.allow_early_exit) {
    blamed->fail(FaultKind::divergent_barrier, first_lane(blamed->live()),
                 fmt::format("{} of the block's threads exited without reaching it", exited));
  }
  for (const Warp& warp : block.warps()) {
    if (warp.live() == 0) block.races().release(warp.index(), barrier.clock);
  }
}

void Barriers::release_if_complete(Barrier& barrier, Block& block) {
  if (barrier.expected_threads == 0) {
    const auto alive = std::count_if(block.warps().begin(), block.warps().end(),
                                     [](const Warp& warp) { return warp.live() != 0; });
    if (barrier.warps < alive) return;
    account_for_exited(barrier, block);
  } else if (barrier.warps * warp_size < barrier.expected_threads) {
    return;
  }
  ++block.launch().counters.barriers;
  for (const Waiter& waiter : barrier.waiters) {
    block.races().acquire(waiter.warp->index(), barrier.clock);
    if (waiter.arrival.on_release) waiter.arrival.on_release(*waiter.warp, barrier.tally);
    waiter.warp->hold(false);
  }
  barrier = {};
}

void Barriers::fail_if_waiting() const {
  for (const Barrier& barrier : barriers_) {
    if (barrier.waiters.empty()) continue;
    const Waiter& waiter =
        *std::min_element(barrier.waiters.begin(), barrier.waiters.end(),
                          [](const Waiter& a, const Waiter& b) { return a.warp < b.warp; });
    const uint64_t expected = barrier.expected_threads != 0
                                  ? barrier.expected_threads
                                  : waiter.warp->block().launch().block.volume();
    waiter.warp->fail(FaultKind::deadlock, first_lane(waiter.warp->live()),
                      fmt::format("barrier {} has {} of {} threads, and no other can reach it",
                                  waiter.arrival.barrier, barrier.tally.threads, expected));
  }
}

}  // namespace attnlab::emulator
