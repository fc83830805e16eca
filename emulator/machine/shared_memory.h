#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "emulator/machine/program.h"

namespace attnlab::emulator {

/// A block's shared memory: each variable, then the dynamic part, with invalid gaps between them.
class SharedMemory {
 public:
  SharedMemory(const Program& program, uint64_t dynamic_bytes);
  void start_block() { std::fill(bytes_.begin(), bytes_.end(), std::byte{poison}); }

  uint64_t size() const { return bytes_.size(); }
  std::byte* at(uint64_t offset) { return bytes_.data() + offset; }
  /// Whether an aligned access of at most 16 bytes lies within a variable.
  bool holds(uint64_t offset, uint32_t size) const {
    return offset < bytes_.size() && offset % line_bytes + size <= valid_[offset / line_bytes];
  }
  /// Describes an offset relative to the nearest variable.
  std::string explain(uint64_t offset) const;

 private:
  static constexpr uint64_t line_bytes = 16;

  std::vector<Extent> parts_;
  std::vector<std::byte> bytes_;
  /// How many leading bytes of each line belong to a variable.
  std::vector<uint8_t> valid_;
};

}  // namespace attnlab::emulator
