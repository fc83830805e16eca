// A kernel ready to run: decoded instructions, with the functions that it calls inlined.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "emulator/machine/lanes.h"
#include "emulator/ptx/syntax.h"

namespace attnlab::emulator {

class Warp;

/// Carries out one instruction for the warp's active lanes.
using Execute = std::function<void(Warp&)>;
using ReadSpecial = uint64_t (*)(const Warp&, int lane);

struct Instruction {
  Execute execute;
  std::optional<Predicate> guard;
  /// Only after such an instruction may the scheduler switch to other lanes or another warp.
  bool ends_basic_block = false;
  /// Where a warp's lanes are at different instructions, the lowest rank goes first.
  uint32_t rank = 0;
};

/// Where an instruction comes from.
struct Origin {
  uint32_t location = 0;
  /// In the PTX.
  uint32_t line = 0;
  /// Without its modifiers.
  std::string_view opcode;
  /// It is a branch or an exit.
  bool leaves = false;
};

/// The registers that an instruction accesses while it runs.
struct RegisterUse {
  std::vector<Register> reads, writes;
  /// The instruction only copies, packs or unpacks registers and constants.
  bool is_move = false;
  /// It is a `wgmma`. The registers that it goes on using after its issue are not listed here.
  bool lends = false;
};

struct Extent {
  uint64_t offset = 0, size = 0;

  uint64_t end() const { return offset + size; }
};

struct Program {
  struct Constant {
    Register place;
    uint64_t value;
  };
  struct Special {
    Register place;
    ReadSpecial read;
  };

  std::string_view name;
  std::vector<Instruction> code;
  std::vector<Origin> origins;
  /// One for each instruction, or none at all if the kernel has no `wgmma`.
  std::vector<RegisterUse> register_uses;
  /// The instruction that each label stands before.
  std::vector<uint32_t> labels;

  uint32_t register_rows = 0;
  std::vector<Constant> constants;
  std::vector<Special> specials;

  std::vector<Extent> parameters;
  std::vector<Extent> shared_variables;
  uint64_t local_bytes = 0;

  std::vector<SourceLocation> locations;
  std::map<uint32_t, std::string_view> files;

  uint64_t parameter_bytes() const { return parameters.empty() ? 0 : parameters.back().end(); }
  /// Shared variables lie apart, so that running off the end of one is seen. The gaps keep each
  /// one's first byte in bank 0, and address 0 belongs to none.
  uint64_t next_shared_offset(uint64_t alignment) const;
  uint64_t dynamic_shared_offset() const { return next_shared_offset(1024); }

  /// `file:line`, followed by the calls that it was inlined at.
  std::string describe(const Origin& origin) const;
  std::string source_of(uint32_t pc) const { return describe(origins[pc]); }
};

}  // namespace attnlab::emulator
