#include "emulator/machine/reach.h"

#include <algorithm>

namespace attnlab::emulator {

void Reach::add(const Reach& other) {
  marks_.resize(std::max(marks_.size(), other.marks_.size()));
  for (size_t pc = 0; pc < other.marks_.size(); ++pc) marks_[pc] |= other.marks_[pc];
}

void Reach::add_to(Coverage& coverage, const Program& program) const {
  attnlab_emulator_coverage& counts = coverage.counts;
  std::map<uint32_t, bool> locations;
  bool is_passed = false;
  // The last instruction is the decoder's own, for code that runs off its end.
  for (size_t pc = 0; pc + 1 < marks_.size(); ++pc) {
    const Instruction& instruction = program.code[pc];
    const bool branches = instruction.guard && program.origins[pc].leaves;
    is_passed |= (marks_[pc] & entered) != 0;
    const bool is_reached = instruction.guard && !branches ? (marks_[pc] & held) != 0 : is_passed;
    counts.instructions += 1, counts.instructions_reached += is_reached ? 1 : 0;
    if (branches)
      counts.directions += 2,
          counts.directions_reached += std::popcount(unsigned(marks_[pc] & (held | failed)));
    locations[program.origins[pc].location] |= is_reached;
    is_passed &= !instruction.ends_basic_block;
  }
  for (const auto& [innermost, is_reached] : locations) {
    for (std::optional at = innermost; at; at = program.locations[*at].caller) {
      const SourceLocation& place = program.locations[*at];
      if (const auto file = program.files.find(place.file); file != program.files.end())
        coverage.lines[{std::string(file->second), place.line}] |= is_reached;
    }
  }
}

}  // namespace attnlab::emulator
