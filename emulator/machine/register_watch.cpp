#include "emulator/machine/register_watch.h"

#include <fmt/format.h>

#include <algorithm>

#include "emulator/machine/cluster.h"

namespace attnlab::emulator {

void RegisterWatch::start(const Program& program) {
  marks_.assign(program.register_uses.empty() ? 0 : program.register_rows, {});
  fences_ = 0;
  open_group_ = oldest_group_ = 1;
}

void RegisterWatch::check(const Warp& warp, const RegisterUse& use) {
  Mark result{.pc = warp.pc(), .fences_at_write = fences_};
  if (use.is_move) {
    result = use.reads.empty() ? Mark{} : marks_[use.reads.front().row];
    result.is_alias = true;
  } else {
    for (const Register place : use.reads) {
      if (!has_ended(marks_[place.row].group)) report_in_flight(warp, "read", marks_[place.row]);
    }
  }
  for (const Register place : use.writes) {
    Mark& mark = marks_[place.row];
    const bool renames = mark.is_alias || !has_ended(result.group);
    if (!has_ended(mark.group) && !renames) report_in_flight(warp, "write", mark);
    mark = result;
  }
}

void RegisterWatch::lend(const Warp& warp, Register place, uint32_t columns) {
  Mark& mark = marks_[place.row];
  if (!has_ended(mark.group) && mark.columns != columns) report_in_flight(warp, "other use", mark);
  if (fences_ == 0) {
    warp.report(FaultKind::missing_fence, 0, warp.pc(),
                [] { return "wgmma before the first wgmma.fence"; });
  } else if (mark.fences_at_write == fences_) {
    warp.report(FaultKind::missing_fence, 0, mark.pc, [&] {
      return "wgmma uses a register with no wgmma.fence since its write at " +
             warp.program().source_of(mark.pc);
    });
  }
  mark = {.group = open_group_, .pc = warp.pc(), .columns = uint16_t(columns)};
}

void RegisterWatch::wait(uint64_t pending) {
  if (pending < open_group_)
    oldest_group_ = std::max<uint32_t>(oldest_group_, open_group_ - pending);
}

void RegisterWatch::report_in_flight(const Warp& warp, const char* access, const Mark& mark) {
  warp.report(FaultKind::product_in_flight, first_lane(warp.active()), mark.pc, [&] {
    return fmt::format("{} of {} before the wait for the wgmma at {}", access,
                       mark.columns == 0 ? "an operand's register" : "an accumulator",
                       warp.program().source_of(mark.pc));
  });
}

}  // namespace attnlab::emulator
