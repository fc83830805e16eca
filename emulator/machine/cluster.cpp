#include "emulator/machine/cluster.h"

#include <fmt/format.h>

namespace attnlab::emulator {
namespace {

/// A fraction of a millisecond.
constexpr uint64_t instructions_between_polls = 1 << 14;
constexpr size_t most_faults = 20;

/// SplitMix64, which unlike the standard generators is both cheap to seed and well mixed.
uint64_t next_random(uint64_t& state) {
  uint64_t bits = state += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

int warps_in_cluster(const Launch& launch) {
  return int(launch.cluster.volume()) * launch.warps_per_block();
}

}  // namespace

Cluster::Cluster(Launch& launch, Mode mode, std::function<void()> poll)
    : launch_(launch),
      schedule_(mode.schedule),
      poll_(std::move(poll)),
      next_poll_(instructions_between_polls),
      reach_(launch.program.code.size()),
      faults_(launch, mode.speculates ? 1 : most_faults),
      shared_(launch.program, launch.dynamic_shared_bytes, launch.cluster.volume()),
      global_(launch.memory, mode.speculates, mode.undo),
      ordering_(warps_in_cluster(launch), launch.settings.waivers.lockstep),
      shared_races_(ordering_, shared_.size()),
      blocks_(launch.cluster.volume()) {
  warps_.reserve(warps_in_cluster(launch));
  for (Block& block : blocks_) {
    block.rank = &block - blocks_.data();
    for (int index = 0; index < launch.warps_per_block(); ++index)
      warps_.emplace_back(*this, block, index);
    block.warps = std::span(warps_).last(launch.warps_per_block());
  }
}

void Cluster::start(uint64_t index) {
  // Time runs on through the clusters, so that records need clearing only before it overflows.
  const bool starts_over = ordering_.time() > Event::time_limit / 8;
  if (starts_over) {
    ordering_ = Ordering(int(warps_.size()), launch_.settings.waivers.lockstep);
    shared_races_ = SharedRaces(ordering_, shared_.size());
  }
  if ((starts_over || !global_races_) && !global_.speculates() &&
      !launch_.settings.waivers.global_races)
    global_races_.emplace(ordering_, int(warps_.size()));

  index_ = index;
  shared_.start_cluster();
  ordering_.start_cluster();
  if (global_races_) global_races_->start_cluster(index);
  mbarriers_.start_cluster();
  barrier_.start(warps_.size());
  copies_.clear();
  visits_.clear();
  timeouts_ = 0;
  for (Block& block : blocks_) {
    block.position = launch_.block_at(index, block.rank);
    block.barriers.start_block();
    block.warpgroups.start_block();
    block.watchdog = {};
  }
  for (Warp& warp : warps_) warp.start();
}

void Cluster::run(uint64_t index) {
  start(index);
  uint64_t random = launch_.settings.seed;
  random = next_random(random) + index;
  std::vector<Warp*> ready;
  while (true) {
    if (counters_.instructions >= next_poll_) {
      next_poll_ = counters_.instructions + instructions_between_polls;
      poll_();
    }
    ready.clear();
    for (Warp& warp : warps_) {
      if (warp.runnable()) ready.push_back(&warp);
    }
    if (ready.empty() && sound_alarm()) continue;
    if (ready.empty()) break;
    Warp& warp = schedule_ == Schedule::random         ? *ready[next_random(random) % ready.size()]
                 : schedule_ == Schedule::lowest_first ? *ready.front()
                                                       : *ready.back();
    // Short turns interleave the warps finely; long ones let a warp run far ahead of the others.
    warp.run(uint64_t{1} << next_random(random) % 16);
    if (warp.live() == 0) retire(warp);
  }
  fail_if_unfinished();
}

void Cluster::retire(Warp& warp) {
  Block& block = warp.block();
  block.barriers.leave(warp);
  if (barrier_.is_in_use()) wake_warps();
  if (visits_.empty() || !block.has_exited()) return;
  for (const auto& [key, access] : visits_) {
    const auto knows_of_it = [&, access = access](const Warp& host) {
      return ordering_.comes_before(access, host.thread(0));
    };
    if (key.first == block.rank && std::ranges::none_of(block.warps, knows_of_it))
      report_late_visit(block.rank, access);
  }
}

void Cluster::visit(uint32_t rank, Event access) {
  if (blocks_[rank].has_exited()) report_late_visit(rank, access);
  if (access.manner() == Manner::plain) visits_[{rank, access.warp()}] = access;
}

void Cluster::report_late_visit(uint32_t rank, Event access) {
  report(FaultKind::shared_race, {access.thread(), access.pc()}, access.pc(), [&] {
    return fmt::format("{} of the shared memory of block {} of the cluster, which can exit first",
                       access.writes() ? "write" : "read", rank);
  });
}

void Cluster::wake_warps() {
  timeouts_ = 0;
  for (Warp& warp : warps_) warp.wake(Alarm::none);
}

bool Cluster::sound_alarm() {
  // A kernel may do other work after a failed wait, so only many timeouts in a row are a deadlock.
  // Only the lowest suspended warp is woken to report it, whatever the seed.
  constexpr uint32_t patience = 10'000;
  const Alarm alarm = ++timeouts_ > patience ? Alarm::deadlock : Alarm::timeout;
  bool woken = false;
  for (Warp& warp : warps_) {
    woken |= warp.wake(alarm);
    if (woken && alarm == Alarm::deadlock) break;
  }
  return woken;
}

void Cluster::fail_if_unfinished() {
  for (Warp& warp : warps_) warp.fail_if_lanes_wait();
  for (const Block& block : blocks_) block.warpgroups.fail_if_held();
  for (const Block& block : blocks_) block.barriers.fail_if_waiting();
  for (const Block& block : blocks_) block.warpgroups.report_if_apart(block.warps);
  mbarriers_.fail_if_overfull(warps_[0]);
  for (const auto& [completion, issuer] : copies_) {
    if (ordering_.anyone_has_learnt(completion)) continue;
    report(FaultKind::copy_in_flight, issuer, issuer.pc,
           [] { return "the block has ended, and nobody has waited for this copy"; });
  }
}

void Cluster::count_instructions(const Warp& warp, int lane, uint64_t count) {
  counters_.instructions += count;
  if (ordering_.is_nearly_out_of_time())
    warp.fail(FaultKind::instruction_limit, lane, "the cluster has synchronised 200 million times");
  if (warp.block().watchdog.add_instructions(count) > launch_.settings.instruction_limit) {
    warp.fail(FaultKind::instruction_limit, lane,
              fmt::format("the block has run more than {} warp instructions with no store to a new "
                          "place (an endless loop?)",
                          launch_.settings.instruction_limit));
  }
}

FaultReport Cluster::report_of(FaultKind kind, ThreadAt culprit, std::string detail) const {
  const int per_block = launch_.warps_per_block() * warp_size;
  return {.kind = kind,
          .kernel = short_name(launch_.program.name),
          .block = blocks_[culprit.thread / per_block].position,
          .thread = launch_.block.point(culprit.thread % per_block),
          .source = launch_.program.source_of(culprit.pc),
          .detail = std::move(detail)};
}

bool Cluster::report(FaultKind kind, ThreadAt culprit, uint32_t other_pc, const Detail& detail) {
  const FaultLog::Site site{kind, culprit.pc, other_pc};
  if (faults_.is_waived(site)) return true;
  if (faults_.is_first_at(site)) faults_.add(report_of(kind, culprit, detail()));
  return false;
}

void Cluster::fail(FaultKind kind, ThreadAt culprit, std::string_view detail) {
  faults_.add_last(report_of(kind, culprit, std::string(detail)));
}

std::string Cluster::describe_author(Event event, const Warp& reader) const {
  const int per_block = launch_.warps_per_block() * warp_size;
  const bool is_far = global_races_ && !ordering_.is_of_this_cluster(event);
  const Dim3 block = launch_.block_at(is_far ? global_races_->cluster_of(event) : index_,
                                      event.thread() / per_block);
  return fmt::format("by thread {}{} at {}",
                     to_string(launch_.block.point(event.thread() % per_block)),
                     block == reader.block().position ? "" : " of block " + to_string(block),
                     launch_.program.source_of(event.pc()));
}

}  // namespace attnlab::emulator
