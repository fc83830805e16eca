// Branches and the ends of threads.
#include <fmt/format.h>

#include "emulator/instructions/family.h"

namespace attnlab::emulator {
namespace {

Execute jump_to(uint32_t label) {
  return [label](Warp& warp) { warp.jump(warp.active(), label); };
}

Execute decode_branch(Decoder& decoder) {
  decoder.take("uni");
  decoder.flow().falls_through = false;
  return jump_to(decoder.label(decoder.operand(0)));
}

Execute decode_indexed_branch(Decoder& decoder) {
  decoder.take("uni");
  decoder.flow().falls_through = false;
  std::vector<uint32_t> labels;
  for (const Operand& target : decoder.operand(1).items) labels.push_back(decoder.label(target));
  return [labels, index = decoder.source(0, Type::u32)](Warp& warp) {
    for (const int lane : Lanes(warp.active())) {
      const uint32_t choice = warp.row(index)[lane];
      if (choice >= labels.size()) {
        warp.fail(FaultKind::illegal_operand, lane,
                  fmt::format("branch to target {} of {}", choice, labels.size()));
      }
      warp.jump(1U << lane, labels[choice]);
    }
  };
}

Execute decode_exit(Decoder& decoder) {
  decoder.flow().falls_through = false;
  return [](Warp& warp) { warp.exit(); };
}

Execute decode_return(Decoder& decoder) {
  decoder.take("uni");
  decoder.flow().falls_through = false;
  const std::optional<uint32_t> caller = decoder.return_label();
  return caller ? jump_to(*caller) : decode_exit(decoder);
}

Execute decode_trap(Decoder& decoder) {
  decoder.flow().falls_through = false;
  return [](Warp& warp) {
    warp.fail(FaultKind::trap, first_lane(warp.active()), "the kernel aborted");
  };
}

Execute decode_sleep(Decoder& decoder) {
  decoder.source(0, decoder.take_type({Type::u32}));
  return [](Warp&) {};
}

/// Grids run one after another, so there is never an earlier one to wait for.
Execute decode_grid_dependency(Decoder& decoder) {
  decoder.take_one({"wait", "launch_dependents"});
  return [](Warp&) {};
}

}  // namespace

Family control_family() {
  return {
      {"bra", decode_branch},      {"brx.idx", decode_indexed_branch},
      {"ret", decode_return},      {"exit", decode_exit},
      {"trap", decode_trap},       {"brkpt", decode_trap},
      {"nanosleep", decode_sleep}, {"griddepcontrol", decode_grid_dependency},
  };
}

}  // namespace attnlab::emulator
