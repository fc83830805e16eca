#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "emulator/machine/program.h"

namespace attnlab::emulator {

/// The shared memory of a cluster's blocks, end to end. A block's has each variable, then the
/// dynamic part, with invalid gaps between them.
///
/// An address, as kernels see it, is in the block that uses it unless its top byte names another.
/// An offset counts through the whole cluster.
class SharedMemory {
 public:
  static constexpr int block_shift = 24;
  /// `mapa`.
  static constexpr uint32_t in_block(uint32_t address, uint32_t rank) {
    return address % (1 << block_shift) | (rank + 1) << block_shift;
  }

  SharedMemory(const Program& program, uint64_t dynamic_bytes, uint32_t blocks);
  void start_cluster() { std::fill(bytes_.begin(), bytes_.end(), std::byte{poison}); }

  uint64_t size() const { return bytes_.size(); }
  std::byte* at(uint64_t offset) { return bytes_.data() + offset; }
  uint32_t start_of(uint32_t rank) const { return rank * block_bytes_; }
  uint32_t block_of(uint32_t offset) const { return offset / block_bytes_; }
  /// Whether an aligned access of at most 16 bytes lies within a variable of the block that makes
  /// it.
  bool holds(uint64_t address, uint32_t size) const {
    return address < block_bytes_ && address % line_bytes + size <= valid_[address / line_bytes];
  }
  /// The addresses of the last variable that starts at `address` or before, or else of the first.
  Extent part_around(uint64_t address) const {
    size_t index = parts_.size() - 1;
    while (index > 0 && parts_[index].offset > address) --index;
    return parts_[index];
  }
  /// The offset of such an access by the block `rank`, if it lies within a variable of any block.
  std::optional<uint32_t> find(uint64_t address, uint32_t size, uint32_t rank) const {
    if (names_a_block(address)) {
      rank = (address >> block_shift) - 1;
      address %= 1 << block_shift;
    }
    return holds(address, size) ? std::optional<uint32_t>(start_of(rank) + address) : std::nullopt;
  }

  /// Each describes a place relative to the nearest variable.
  std::string explain_address(uint64_t address) const;
  std::string explain(uint32_t offset) const;

 private:
  static constexpr uint64_t line_bytes = 16;

  bool names_a_block(uint64_t address) const { return (address >> block_shift) - 1 < blocks_; }

  std::vector<Extent> parts_;
  uint32_t blocks_, block_bytes_;
  std::vector<std::byte> bytes_;
  /// How many leading bytes of each line belong to a variable.
  std::vector<uint8_t> valid_;
};

}  // namespace attnlab::emulator
