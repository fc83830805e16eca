#include "emulator/machine/warpgroups.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "emulator/machine/cluster.h"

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
      warp.block().warps.subspan(group * warpgroup_warps, warpgroup_warps);
  for (Warp& member : warps) member.hold(false);
  return warps;
}

void Warpgroups::fail_if_held() const {
  for (const Gathering& gathering : gatherings_) {
    if (gathering.first == nullptr) continue;
    gathering.first->fail(
        FaultKind::divergent_barrier, 0,
        fmt::format("only {} of a warpgroup's 4 warps reach this wgmma", gathering.warps));
  }
}

void Warpgroups::pass(Warp& warp) {
  std::vector<ThreadAt>& trail = trails_[warp.index() / warpgroup_warps];
  const size_t step = passed_[warp.index()]++;
  if (step == trail.size()) trail.push_back({warp.thread(0), warp.pc()});
  const uint32_t first_pc = trail[step].pc;
  if (first_pc == warp.pc()) return;
  const Program& program = warp.program();
  warp.fail(FaultKind::divergent_barrier, 0,
            fmt::format("the warps of a warpgroup part ways: one runs this {}, and another the {} "
                        "at {}",
                        program.origins[warp.pc()].opcode, program.origins[first_pc].opcode,
                        program.source_of(first_pc)));
}

void Warpgroups::report_if_apart(std::span<Warp> warps) const {
  for (size_t index = 0; index < align_up(warps.size(), warpgroup_warps); ++index) {
    const std::vector<ThreadAt>& trail = trails_[index / warpgroup_warps];
    if (passed_[index] == trail.size()) continue;
    const ThreadAt first = trail[passed_[index]];
    warps[0].cluster().report(FaultKind::divergent_barrier, first, first.pc, [&] {
      return fmt::format("not all 4 warps of the warpgroup reach this {}",
                         warps[0].program().origins[first.pc].opcode);
    });
  }
}

void Warpgroups::require_synchronised(const Warp& warp) const {
  const size_t earlier = resizings_[warp.index()].size();
  if (earlier == 0) return;
  const auto is_known = [&](const std::vector<Event>& theirs) {
    return theirs.size() >= earlier &&
           warp.cluster().ordering().comes_before(theirs[earlier - 1], warp.thread(0));
  };
  const int first = warp.index() / warpgroup_warps * warpgroup_warps;
  if (std::ranges::all_of(std::span(resizings_).subspan(first, warpgroup_warps), is_known)) return;
  const uint32_t last_pc = resizings_[warp.index()].back().pc();
  warp.report(FaultKind::missing_fence, 0, last_pc, [&] {
    return "setmaxnreg, with no barrier for the warpgroup since the one at " +
           warp.program().source_of(last_pc);
  });
}

void Warpgroups::resize_registers(Warp& warp, uint32_t registers, bool grows) {
  const int at_launch = int(warp.launch().registers);
  if (!warp.meet_whole_warp()) return;
  // Triton repeats one, which changes nothing.
  if (registers == last_counts_[warp.index()]) return pass(warp);
  require_synchronised(warp);
  int& gained = gained_registers_[warp.index()];
  const int change = at_launch == 0 ? 0 : int(registers) - at_launch - gained;
  if (grows ? change < 0 : change > 0) {
    warp.fail(FaultKind::illegal_operand, 0,
              fmt::format("setmaxnreg.{} from {} registers to {}", grows ? "inc" : "dec",
                          at_launch + gained, registers));
  }
  const int pool = -std::accumulate(gained_registers_.begin(), gained_registers_.end(), 0);
  if (change <= pool) {
    gained += change;
    last_counts_[warp.index()] = registers;
    pass(warp);
    resizings_[warp.index()].push_back(
        warp.cluster().ordering().event(warp.thread(0), warp.pc(), Manner::plain, false));
    warp.cluster().wake_warps();
  } else if (warp.take_alarm() == Alarm::deadlock) {
    warp.fail(FaultKind::deadlock, 0,
              fmt::format("setmaxnreg needs {} more registers, and the block has {} to spare",
                          change * warp_size, pool * warp_size));
  } else {
    warp.suspend();
  }
}

}  // namespace attnlab::emulator
