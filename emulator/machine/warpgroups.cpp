#include "emulator/machine/warpgroups.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "emulator/machine/block.h"

namespace attnlab::emulator {

std::span<Warp> Warpgroups::meet(Warp& warp) {
  if (!warp.meet_whole_warp()) return {};
  const int group = warp.index() / warpgroup_warps;
  Gathering& gathering = gatherings_[group];
  if (gathering.first == nullptr) gathering.first = &warp;
  if (gathering.first->pc() != warp.pc()) {
    warp.fail(
        FaultKind::divergent_barrier, 0,
        fmt::format("warp {} of its warpgroup is at another wgmma, at {}", gathering.first->index(),
                    warp.program().source_of(gathering.first->pc())));
  }
  if (++gathering.warps < warpgroup_warps) {
    warp.hold(true);
    return {};
  }
  gathering = {};
  const std::span<Warp> warps =
      warp.block().warps().subspan(group * warpgroup_warps, warpgroup_warps);
  for (Warp& member : warps) member.hold(false);
  return warps;
}

void Warpgroups::fail_if_apart(const Block& block) const {
  for (const Gathering& gathering : gatherings_) {
    if (gathering.first == nullptr) continue;
    gathering.first->fail(
        FaultKind::divergent_barrier, 0,
        fmt::format("only {} of a warpgroup's 4 warps reach this wgmma", gathering.warps));
  }
  for (int warp = 0; warp < max_warps; ++warp) {
    const std::optional<uint32_t> pc = resized_at_[warp];
    const auto group = resized_at_.begin() + warp / warpgroup_warps * warpgroup_warps;
    if (!pc || std::count(group, group + warpgroup_warps, pc) == warpgroup_warps) continue;
    block.fail(FaultKind::divergent_barrier, {warp * warp_size, *pc},
               "not all 4 warps of the warpgroup reach this setmaxnreg");
  }
}

void Warpgroups::resize_registers(Warp& warp, uint32_t registers, bool grows) {
  const int at_launch = int(warp.block().launch().registers);
  if (!warp.meet_whole_warp()) return;
  resized_at_[warp.index()] = warp.pc();
  if (at_launch == 0) return;
  int& gained = gained_registers_[warp.index()];
  const int change = int(registers) - at_launch - gained;
  if (grows ? change < 0 : change > 0) {
    warp.fail(FaultKind::illegal_operand, 0,
              fmt::format("setmaxnreg.{} from {} registers to {}", grows ? "inc" : "dec",
                          at_launch + gained, registers));
  }
  const int pool = -std::accumulate(gained_registers_.begin(), gained_registers_.end(), 0);
  if (change <= pool) {
    gained += change;
    warp.block().wake_warps();
  } else if (warp.take_alarm() == Alarm::deadlock) {
    warp.fail(FaultKind::deadlock, 0,
              fmt::format("setmaxnreg needs {} more registers, and the block has {} to spare",
                          change * warp_size, pool * warp_size));
  } else {
    warp.suspend();
  }
}

}  // namespace attnlab::emulator
