// Reads and fills many small parts of one allocation. Each copy on a GPU is a call to the driver
// and a wait, so parts that lie close together travel as one, with what is between them.
#pragma once

#include <vector>

#include "core/run/device.h"

namespace attnlab {

struct Stretch {
  int64_t at = 0;  ///< in bytes, from the start of the allocation
  int64_t bytes = 0;
};

/// Their bytes end to end, in the order given.
std::vector<std::byte> read_stretches(Device& device, const std::byte* memory,
                                      std::span<const Stretch> stretches);

void fill_stretches(Device& device, std::byte* memory, std::span<const Stretch> stretches,
                    std::uint8_t value);

}  // namespace attnlab
