#include "emulator/machine/shared_memory.h"

#include <fmt/format.h>

#include <cstdlib>

namespace attnlab::emulator {

SharedMemory::SharedMemory(const Program& program, uint64_t dynamic_bytes, uint32_t blocks)
    : parts_(program.shared_variables),
      blocks_(blocks),
      // A swizzle repeats after 1,024 bytes.
      block_bytes_(align_up(program.dynamic_shared_offset() + dynamic_bytes, 1024)),
      bytes_(blocks * block_bytes_),
      valid_(block_bytes_ / line_bytes) {
  parts_.push_back({program.dynamic_shared_offset(), dynamic_bytes});
  for (const Extent& part : parts_) {
    for (uint64_t offset = part.offset; offset < part.end(); offset += line_bytes) {
      valid_[offset / line_bytes] = std::min(line_bytes, part.end() - offset);
    }
  }
}

std::string SharedMemory::explain(uint32_t offset) const {
  return explain_address(in_block(offset % block_bytes_, block_of(offset)));
}

std::string SharedMemory::explain_address(uint64_t address) const {
  if (names_a_block(address)) {
    std::string place = explain_address(address % (1 << block_shift));
    if (blocks_ == 1) return place;
    return fmt::format("{}, in block {} of the cluster", place, (address >> block_shift) - 1);
  }
  // Shared addresses have 32 bits, and one just below zero has wrapped around.
  const int64_t place = int32_t(address);
  const auto distance = [&](const Extent& part) {
    return std::max({int64_t(part.offset) - place, place - int64_t(part.end()), int64_t{0}});
  };
  const auto nearest = std::min_element(
      parts_.begin(), parts_.end(), [&](auto& a, auto& b) { return distance(a) < distance(b); });
  return fmt::format("offset {} of {} of {} bytes", place - int64_t(nearest->offset),
                     nearest + 1 == parts_.end() ? "dynamic shared memory" : "a shared variable",
                     nearest->size);
}

}  // namespace attnlab::emulator
