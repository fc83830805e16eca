#pragma once

#include <array>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "emulator/decode/loaded_module.h"
#include "emulator/machine/program.h"

namespace attnlab::emulator {

struct Placement {
  Space space = Space::global;
  /// Dynamic shared memory has none until all other shared variables are placed.
  std::optional<uint64_t> address;
};

/// Hands out a program's registers, and its shared, local and parameter memory.
class Layout {
 public:
  Layout(const LoadedModule& module, Program& program) : module_(module), program_(program) {}

  Register fresh_register(bool wide);
  /// May hold an earlier value, not poison. Reuse keeps a warp's registers in the host's cache.
  Register temporary_register(bool wide);
  void recycle(Register temporary) { spare_[int(temporary.wide)].push_back(temporary); }
  Register constant(uint64_t value, bool wide);
  Register special(ReadSpecial read, bool wide);

  Placement place_kernel_parameter(const Variable& parameter);
  /// Anything but a shared variable goes on the thread's stack.
  Placement place(const Variable& variable);
  std::optional<Placement> place_module_variable(std::string_view name);

  uint64_t stack_top() const { return stack_top_; }
  void unwind_stack(uint64_t top) { stack_top_ = top; }

 private:
  const LoadedModule& module_;
  Program& program_;
  std::array<std::vector<Register>, 2> spare_;
  std::map<std::pair<uint64_t, bool>, Register> constants_;
  /// By declaration, so that each inlined copy of a function sees the same shared variable.
  std::map<const char*, uint64_t> shared_offsets_;
  uint64_t stack_top_ = 0;
};

}  // namespace attnlab::emulator
