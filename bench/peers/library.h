// What each peer defines. plugin.cpp makes a plugin of it.
#pragma once

#include <functional>

#include "bench/peers/dense_step.h"

namespace attnlab::peers {

struct Library {
  const char* name;
  std::string version;
};

Library library();

/// Runs a tile's attention into its `out`.
using Call = std::function<void()>;

/// Does all that can be done ahead of time. Throws Unsupported if the library has no fused kernel.
Call prepare_call(const attnlab_problem& problem, const QueryTile& tile);

}  // namespace attnlab::peers
