#include "emulator/decode/reconvergence.h"

#include <algorithm>

namespace attnlab::emulator {
namespace {

/// Bourdoncle's weak topological order ("Efficient chaotic iteration strategies with widenings",
/// 1993), flattened. A basic block goes by the index of its first instruction.
class BlockRanker {
 public:
  BlockRanker(Program& program, const std::vector<Flow>& flows)
      : program_(program), flows_(flows), numbers_(flows.size()), next_rank_(flows.size()) {}

  /// Returns the earliest number of a block on the stack that `block` leads back to.
  uint32_t visit(uint32_t block) {
    stack_.push_back(block);
    const uint32_t number = numbers_[block] = ++visited_;
    uint32_t earliest = done;
    for (const uint32_t next : successors(block)) {
      earliest = std::min(earliest, numbers_[next] == 0 ? visit(next) : numbers_[next]);
    }
    if (earliest < number) return earliest;

    // The head of a loop: order its body anew, now without the edges back to the head.
    numbers_[block] = done;
    for (; stack_.back() != block; stack_.pop_back()) numbers_[stack_.back()] = 0;
    stack_.pop_back();
    for (const uint32_t next : successors(block)) {
      if (numbers_[next] == 0) visit(next);
    }
    for (uint32_t pc = last_of(block) + 1; pc-- > block;) program_.code[pc].rank = --next_rank_;
    return done;
  }

 private:
  static constexpr uint32_t done = UINT32_MAX;

  uint32_t last_of(uint32_t block) const {
    while (!program_.code[block].ends_block) ++block;
    return block;
  }

  std::vector<uint32_t> successors(uint32_t block) const {
    const uint32_t last = last_of(block);
    std::vector<uint32_t> blocks;
    for (const uint32_t label : flows_[last].labels) blocks.push_back(program_.labels[label]);
    if (flows_[last].falls_through || program_.code[last].guard) blocks.push_back(last + 1);
    return blocks;
  }

  Program& program_;
  const std::vector<Flow>& flows_;
  std::vector<uint32_t> numbers_, stack_;
  uint32_t visited_ = 0, next_rank_;
};

}  // namespace

void rank_basic_blocks(Program& program, const std::vector<Flow>& flows) {
  for (size_t pc = 0; pc < flows.size(); ++pc) {
    const Flow& flow = flows[pc];
    if (flow.ends_block || !flow.falls_through) program.code[pc].ends_block = true;
    for (const uint32_t label : flow.labels) {
      if (program.labels[label] > 0) program.code[program.labels[label] - 1].ends_block = true;
    }
  }
  BlockRanker(program, flows).visit(0);
}

}  // namespace attnlab::emulator
