// Spans of keys, cut into tiles.
#pragma once

#include <algorithm>

#include "core/support/integer.h"
#include "core/support/span.h"

namespace attnlab::cpu {

/// The part of `keys` from `begin` to the next multiple of `tile_keys`. Tiles lie on a grid that
/// starts at key 0, so a row's sums are grouped the same way whichever rows share its task.
inline Span tile_from(int64_t begin, Span keys, int64_t tile_keys) {
  return {begin, std::min(keys.end, (begin / tile_keys + 1) * tile_keys)};
}

}  // namespace attnlab::cpu
