#include "emulator/machine/barriers.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "emulator/machine/cluster.h"

namespace attnlab::emulator {

void Barriers::check_agreement(const Barrier& barrier, const Warp& warp, const Arrival& arrival) {
  const int lane = first_lane(warp.active());
  if (barrier.arrived != 0 && barrier.expected_threads != arrival.expected_threads) {
    warp.fail(FaultKind::divergent_barrier, lane,
              fmt::format("warps disagree on the thread count of barrier {}", arrival.barrier));
  }
  if (has_lane(barrier.arrived, warp.index())) {
    // Both arrivals count, since FlashAttention-3 relies on that.
    warp.report(FaultKind::divergent_barrier, lane, warp.pc(), [&] {
      return fmt::format("the warp arrives at barrier {} a second time before it is complete",
                         arrival.barrier);
    });
  }
  if (barrier.waiters.empty() || !arrival.waits) return;
  const Waiter& first = barrier.waiters.front();
  if (arrival.aligned && first.arrival.aligned && first.warp->pc() != warp.pc()) {
    // Blame the lower warp, so that the report does not depend on which came first.
    const std::pair warps = std::minmax<const Warp*>({first.warp, &warp});
    const Warp &low = *warps.first, &high = *warps.second;
    low.report(FaultKind::divergent_barrier, first_lane(low.live()), high.pc(), [&] {
      return fmt::format(
          "warp {} waits at another barrier, at {}{}", high.index(),
          warp.program().source_of(high.pc()),
          arrival.expected_threads == 0 ? "" : "; only barrier.sync without .aligned allows that");
    });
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
  barrier.arrived |= 1U << warp.index();
  ++barrier.arrivals;
  barrier.tally.threads += std::popcount(warp.live());
  barrier.tally.votes += std::popcount(arrival.votes & warp.live());
  warp.cluster().ordering().release(warp.id(), barrier.clock);
  if (arrival.waits) {
    warp.hold(true);
    barrier.waiters.push_back({&warp, std::move(arrival)});
  }
  release_if_complete(barrier, warp.block());
}

void Barriers::leave(Warp& warp) {
  for (Barrier& barrier : barriers_) {
    if (barrier.arrived != 0) release_if_complete(barrier, warp.block());
  }
}

void Barriers::account_for_exited(Barrier& barrier, const Block& block) {
  const Launch& launch = block.warps[0].launch();
  const uint64_t exited = launch.block.volume() - barrier.tally.threads;
  if (exited == 0) return;
  const Warp* blamed = nullptr;
  for (const Waiter& waiter : barrier.waiters) {
    if (blamed == nullptr || waiter.warp < blamed) blamed = waiter.warp;
  }
  if (blamed != nullptr && barrier.expected_threads == 0 && !launch.settings.waivers.early_exit) {
    blamed->report(FaultKind::divergent_barrier, first_lane(blamed->live()), blamed->pc(), [&] {
      return fmt::format("{} of the block's threads exited without reaching it", exited);
    });
  }
  for (const Warp& warp : block.warps) {
    if (warp.live() == 0) warp.cluster().ordering().release(warp.id(), barrier.clock);
  }
}

void Barriers::release_if_complete(Barrier& barrier, const Block& block) {
  const uint32_t expected = barrier.expected_threads;
  if (expected == 0 || barrier.arrivals * warp_size < expected) {
    // A barrier that waits for nothing but exited threads is released.
    const auto is_awaited = [&](const Warp& warp) {
      return warp.live() != 0 && !has_lane(barrier.arrived, warp.index());
    };
    if (expected > block.warps.size() * warp_size || std::ranges::any_of(block.warps, is_awaited))
      return;
    account_for_exited(barrier, block);
  }
  Cluster& cluster = block.warps[0].cluster();
  ++cluster.counters().barriers;
  for (const Waiter& waiter : barrier.waiters) {
    cluster.ordering().acquire(waiter.warp->id(), barrier.clock);
    if (waiter.arrival.on_release) waiter.arrival.on_release(*waiter.warp, barrier.tally);
    waiter.warp->hold(false);
  }
  barrier.waiters.clear();
  barrier.clock.clear();
  barrier.arrived = barrier.arrivals = 0;
  barrier.tally = {};
}

void Barriers::fail_if_waiting() const {
  for (const Barrier& barrier : barriers_) {
    if (barrier.waiters.empty()) continue;
    const Waiter& waiter =
        *std::min_element(barrier.waiters.begin(), barrier.waiters.end(),
                          [](const Waiter& a, const Waiter& b) { return a.warp < b.warp; });
    const uint64_t expected = barrier.expected_threads != 0 ? barrier.expected_threads
                                                            : waiter.warp->launch().block.volume();
    waiter.warp->fail(FaultKind::deadlock, first_lane(waiter.warp->live()),
                      fmt::format("barrier {} has {} of {} threads, and no other can reach it",
                                  waiter.arrival.barrier, barrier.tally.threads, expected));
  }
}

}  // namespace attnlab::emulator
