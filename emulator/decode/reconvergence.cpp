#include "emulator/decode/compiler.h"

#include <algorithm>

namespace attnlab::emulator {
namespace {

/// Bourdoncle's weak topological order ("Efficient chaotic iteration strategies with widenings",
/// 1993), flattened. A node is a basic block, named by the index of its first instruction.
class BasicBlockRanker {
 public:
  BasicBlockRanker(Program& program, const std::vector<Flow>& flows)
      : program_(program), flows_(flows), numbers_(flows.size()), next_rank_(flows.size()) {}

  /// Returns the lowest visit number among the nodes on the stack that `node` leads back to.
  uint32_t visit(uint32_t node, uint32_t depth) {
    if (depth > max_depth) throw CodeError("a path has more than 16384 basic blocks");
    stack_.push_back(node);
    const uint32_t number = numbers_[node] = ++visited_;
    uint32_t earliest = done;
    for (const uint32_t next : successors(node)) {
      earliest = std::min(earliest, numbers_[next] == 0 ? visit(next, depth + 1) : numbers_[next]);
    }
    if (earliest < number) return earliest;

    // The head of a loop: order its body anew, now without the edges back to the head.
    numbers_[node] = done;
    for (; stack_.back() != node; stack_.pop_back()) numbers_[stack_.back()] = 0;
    stack_.pop_back();
    for (const uint32_t next : successors(node)) {
      if (numbers_[next] == 0) visit(next, depth + 1);
    }
    for (uint32_t pc = last_of(node) + 1; pc-- > node;) program_.code[pc].rank = --next_rank_;
    return done;
  }

 private:
  static constexpr uint32_t done = UINT32_MAX, max_depth = 1 << 14;

  uint32_t last_of(uint32_t node) const {
    while (!program_.code[node].ends_basic_block) ++node;
    return node;
  }

  std::vector<uint32_t> successors(uint32_t node) const {
    const uint32_t last = last_of(node);
    std::vector<uint32_t> nodes;
    for (const uint32_t label : flows_[last].labels) nodes.push_back(program_.labels[label]);
    if (flows_[last].falls_through || program_.code[last].guard) nodes.push_back(last + 1);
    return nodes;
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
    if (flow.ends_basic_block || !flow.falls_through) program.code[pc].ends_basic_block = true;
    for (const uint32_t label : flow.labels) {
      if (program.labels[label] > 0)
        program.code[program.labels[label] - 1].ends_basic_block = true;
    }
  }
  BasicBlockRanker(program, flows).visit(0, 0);
}

}  // namespace attnlab::emulator
