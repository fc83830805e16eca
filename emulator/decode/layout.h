#pragma once

#include <array>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "emulator/machine/global_memory.h"
#include "emulator/machine/program.h"

namespace attnlab::emulator {

/// A module whose global and constant variables have been given memory.
struct PlacedModule {
  Module syntax;
  std::map<std::string_view, Allocation*> allocations;
};

struct Placement {
  Space space = Space::global;
  /// Empty for dynamic shared memory, whose address is known once all shared variables are placed.
  std::optional<uint64_t> address;
};

/// Hands out a program's registers, and its shared, local and parameter memory.
class Layout {
 public:
  Layout(const PlacedModule& module, Program& program) : module_(module), program_(program) {}

  Register fresh_register(bool wide);
  /// Reuses a recycled row, to keep a warp in the host's cache. It may hold old bits, not poison.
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
  const PlacedModule& module_;
  Program& program_;
  std::array<std::vector<Register>, 2> spare_;
  std::map<std::pair<uint64_t, bool>, Register> constants_;
  /// Keyed by a name's place in the text, so that inlined copies of a function share its variable.
  std::map<const char*, uint64_t> shared_offsets_;
  uint64_t stack_top_ = 0;
};

}  // namespace attnlab::emulator
