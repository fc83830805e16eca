#pragma once

#include <cstdint>
#include <unordered_set>

namespace attnlab::emulator {

/// Tells an endless loop from a block that takes task after task. Each task stores its result in a
/// new place, and memory runs out of those.
class Watchdog {
 public:
  /// Returns how many have run since the block last stored in a new place.
  uint64_t add_instructions(uint64_t count) { return (instructions_ += count) - renewed_at_; }
  uint64_t instructions() const { return instructions_; }

  /// To global memory.
  void note_store(uint64_t address) {
    if (stored_.insert(address).second) renewed_at_ = instructions_;
  }

 private:
  uint64_t instructions_ = 0;
  uint64_t renewed_at_ = 0;
  std::unordered_set<uint64_t> stored_;
};

}  // namespace attnlab::emulator
