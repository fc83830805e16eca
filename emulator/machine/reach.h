// Which of a kernel's instructions have run, and which ways its branches have gone.
#pragma once

#include <attnlab/emulator.h>

#include <map>
#include <string>
#include <vector>

#include "emulator/machine/program.h"

namespace attnlab::emulator {

struct Coverage {
  attnlab_emulator_coverage counts{.size = sizeof counts};
  /// By path and line: whether any of its instructions, or of what it calls, is reached.
  std::map<std::pair<std::string, uint32_t>, bool> lines;
};

class Reach {
 public:
  explicit Reach(size_t instructions = 0) : marks_(instructions) {}

  /// Lanes have begun to run at `pc`, and will pass the rest of its basic block.
  void enter(uint32_t pc) { marks_[pc] |= entered; }
  void pass_guard(uint32_t pc, LaneMask running, LaneMask active) {
    marks_[pc] |= (active != 0 ? held : 0) | (active != running ? failed : 0);
  }
  void add(const Reach& other);

  bool empty() const { return marks_.empty(); }

  /// An instruction with a guard is reached once the guard has held in some lane.
  void add_to(Coverage& coverage, const Program& program) const;

 private:
  static constexpr uint8_t entered = 1, held = 2, failed = 4;

  std::vector<uint8_t> marks_;
};

}  // namespace attnlab::emulator
