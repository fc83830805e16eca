#pragma once

#include <cstdint>
#include <vector>

#include "emulator/machine/program.h"

namespace attnlab::emulator {

/// Holds a warp to the rules for the registers of `wgmma`: a `wgmma.fence` between a write and
/// their use, and no other access from then until the wait for their group.
///
/// nvcc puts plain moves between asynchronous instructions, which ptxas removes again. So a move
/// is no access: its destination becomes another name for its source.
class RegisterWatch {
 public:
  void start(const Program& program);

  /// Call before each instruction.
  void check(const Warp& warp, const RegisterUse& use);
  /// Gives a register to a `wgmma`. `columns` is its N for an accumulator, and 0 for a part of A.
  void lend(const Warp& warp, Register place, uint32_t columns);

  void fence() { ++fences_; }
  void commit() { ++open_group_; }
  /// Ends all but the latest `pending` committed groups.
  void wait(uint64_t pending);

  uint32_t open_group() const { return open_group_; }
  bool has_ended(uint32_t group) const { return group < oldest_group_; }

 private:
  struct Mark {
    uint32_t group = 0;
    /// The instruction that last wrote the register, or the `wgmma` that it is lent to.
    uint32_t pc = 0;
    uint32_t fences_at_write = 0;
    uint16_t columns = 0;
    bool is_alias = false;
  };

  static void report_in_flight(const Warp& warp, const char* access, const Mark& mark);

  std::vector<Mark> marks_;
  uint32_t fences_ = 0, open_group_ = 1, oldest_group_ = 1;
};

}  // namespace attnlab::emulator
