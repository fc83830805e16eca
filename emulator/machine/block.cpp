#include "emulator/machine/block.h"

#include <fmt/format.h>

namespace attnlab::emulator {
namespace {

/// SplitMix64, which unlike the standard generators is both cheap to seed and well mixed.
uint64_t next_random(uint64_t& state) {
  uint64_t bits = state += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

}  // namespace

Block::Block(Launch& launch)
    : launch_(launch),
      shared_(launch.program, launch.dynamic_shared_bytes),
      races_(shared_.size(), launch.settings.allow_lockstep) {
  const auto count = int(align_up(launch.block.volume(), warp_size) / warp_size);
  warps_.reserve(count);
  for (int index = 0; index < count; ++index) warps_.emplace_back(*this, index);
}

void Block::run(uint64_t index) {
  position_ = launch_.grid.point(index);
  instructions_ = 0;
  shared_.start_block();
  races_.start_block();
  barriers_.start_block();
  mbarriers_.start_block();
  warpgroups_.start_block();
  copies_.clear();
  timeouts_ = 0;
  for (Warp& warp : warps_) warp.start();

  uint64_t random = launch_.settings.seed;
  random = next_random(random) + index;
  std::vector<Warp*> ready;
  while (true) {
    ready.clear();
    for (Warp& warp : warps_) {
      if (warp.runnable()) ready.push_back(&warp);
    }
    if (ready.empty() && sound_alarm()) continue;
    if (ready.empty()) break;
    Warp& warp = *ready[next_random(random) % ready.size()];
    // Short turns interleave the warps finely; long ones let a warp run far ahead of the others.
    warp.run(uint64_t{1} << next_random(random) % 16);
    if (warp.live() == 0) barriers_.leave(warp);
  }
  fail_if_unfinished();
}

void Block::wake_warps() {
  timeouts_ = 0;
  for (Warp& warp : warps_) warp.wake(Alarm::none);
}

bool Block::sound_alarm() {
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

void Block::fail_if_unfinished() {
  for (Warp& warp : warps_) warp.fail_if_lanes_wait();
  warpgroups_.fail_if_apart(*this);
  barriers_.fail_if_waiting();
  for (const auto& [completion, issuer] : copies_) {
    if (races_.anyone_has_learnt(completion)) continue;
    fail(FaultKind::copy_in_flight, issuer,
         "the block has ended, and nobody has waited for this copy");
  }
}

void Block::fail(FaultKind kind, ThreadAt culprit, std::string_view detail) const {
  throw Fault(kind,
              {.kernel = launch_.program.name,
               .block = position_,
               .thread = launch_.block.point(culprit.thread),
               .source = launch_.program.source_of(culprit.pc)},
              detail);
}

void Block::count_instructions(const Warp& warp, int lane, uint64_t count) {
  launch_.counters.instructions += count;
  instructions_ += count;
  if (instructions_ > launch_.settings.instruction_limit) {
    warp.fail(FaultKind::instruction_limit, lane,
              fmt::format("the block has run more than {} warp instructions (an endless loop?)",
                          launch_.settings.instruction_limit));
  }
}

void run_grid(Launch& launch) {
  Block block(launch);
  for (uint64_t index = 0; index < launch.grid.volume(); ++index) block.run(index);
}

}  // namespace attnlab::emulator
