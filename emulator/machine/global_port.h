// One host thread's way to global memory.
#pragma once

#include "emulator/machine/global_memory.h"
#include "emulator/machine/speculation.h"

namespace attnlab::emulator {

class GlobalPort {
 public:
  /// Valid bytes within one chunk.
  struct Stretch : Window {
    Footprint* footprint = nullptr;  ///< only while speculating
  };

  /// The undo log may be null.
  GlobalPort(const GlobalMemory& memory, bool speculates, UndoLog* undo)
      : memory_(memory), speculates_(speculates), undo_(undo) {}

  /// The stretch that holds an access within one line of 16 bytes, or else an empty one.
  Stretch find(uint64_t address, uint32_t size, bool writes) {
    Stretch& recent = recent_[int(writes)][((address >> 16) + 5 * (address >> 38)) % remembered];
    if (!recent.holds(address, size)) recent = look_up(address, size, writes);
    return recent;
  }
  bool speculates() const { return speculates_; }
  Footprints& footprints() { return footprints_; }

 private:
  static constexpr size_t remembered = 64;

  Stretch look_up(uint64_t address, uint32_t size, bool writes);

  const GlobalMemory& memory_;
  bool speculates_;
  UndoLog* undo_;
  Footprints footprints_;
  std::array<std::array<Stretch, remembered>, 2> recent_{};  ///< for reads, and for writes
};

}  // namespace attnlab::emulator
