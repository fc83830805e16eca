#include "emulator/machine/shared_memory.h"

#include <fmt/format.h>

#include <cstdlib>

namespace attnlab::emulator {

SharedMemory::SharedMemory(const Program& program, uint64_t dynamic_bytes)
    : parts_(program.shared_variables) {
  parts_.push_back({program.dynamic_shared_offset(), dynamic_bytes});
  bytes_.resize(parts_.back().end());
  valid_.resize(bytes_.size() / line_bytes + 1);
  for (const Extent& part : parts_) {
    for (uint64_t offset = part.offset; offset < part.end(); offset += line_bytes) {
      valid_[offset / line_bytes] = std::min(line_bytes, part.end() - offset);
    }
  }
}

std::string SharedMemory::explain(uint64_t offset) const {
  // Shared addresses have 32 bits, and one just below zero has wrapped around.
  const int64_t place = int32_t(offset);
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
