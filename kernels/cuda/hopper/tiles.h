#pragma once

#include <string>

namespace attnlab::cuda {

struct HopperTile {
  unsigned dim;
  unsigned rows;    // 64 for each warpgroup that computes: 128 or 192
  unsigned keys;    // 64 or 128
  unsigned stages;  // buffers for K, and for V as many as then fit

  std::string name() const {
    return std::to_string(rows) + 'x' + std::to_string(keys) + 'x' + std::to_string(stages);
  }
};

/// Each is compiled for f16 and bf16, and `--tuning tile=ROWSxKEYSxSTAGES` chooses it. The first of
/// a dim is its default.
inline constexpr HopperTile hopper_tiles[] = {
    {.dim = 64, .rows = 192, .keys = 64, .stages = 4},
    {.dim = 64, .rows = 128, .keys = 128, .stages = 3},
    {.dim = 128, .rows = 128, .keys = 128, .stages = 2},
    {.dim = 128, .rows = 128, .keys = 128, .stages = 3},
    {.dim = 128, .rows = 128, .keys = 64, .stages = 4},
    {.dim = 256, .rows = 128, .keys = 64, .stages = 2},
};

}  // namespace attnlab::cuda
