// How each code path cuts keys into tiles, pads those, and orders their keys.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/cpu/schedule.h"

namespace attnlab::cpu {

/// Decode cuts a tile into this many runs of keys, and multiplies one key from each at a time: a
/// key group. Memory then sees as many steady streams, which it serves faster than one. Run r
/// starts r keys before its end and wraps around, or all would enter a new memory page, and wait,
/// at once.
inline constexpr int64_t keys_per_group = key_step;

/// The first tile of `keys`. Tiles lie on a grid that starts at key 0, so a row's sums are grouped
/// the same way whichever rows share its task. A decode always has all the rows of a head, so it
/// can take a short window as one tile, wherever that lies.
inline Span tile_from(CodePath code_path, Span keys, int64_t tile_keys) {
  if (code_path == CodePath::decode && keys.size() <= tile_keys) return keys;
  return {keys.begin, std::min(keys.end, (keys.begin / tile_keys + 1) * tile_keys)};
}

/// Padding is hidden only because it lies outside the keys that any row sees, so an end that is on
/// the grid must stay there. A short window has no such end, and may only fit if padded at its
/// last.
inline Span padded_tile(Span keys) {
  const Span padded = round_out(keys, key_step);
  return padded.size() <= max_tile_keys ? padded : Span{keys.begin, keys.begin + max_tile_keys};
}

/// The slot of each key of a padded tile: its place in the order in which the code path reads them.
inline const std::uint8_t* key_slots(CodePath code_path, Span padded) {
  // Indexed by the length of decode's runs. Entry 0 is the plain order, for prefill.
  static constexpr auto orders = [] {
    std::array<std::array<std::uint8_t, max_tile_keys>, max_tile_keys / keys_per_group + 1> all{};
    for (size_t run = 0; run < all.size(); ++run) {
      for (size_t key = 0; key < max_tile_keys; ++key) {
        all[run][key] = run == 0 ? key : (key + key / run) % run * keys_per_group + key / run;
      }
    }
    return all;
  }();
  return orders[code_path == CodePath::decode ? padded.size() / keys_per_group : 0].data();
}

}  // namespace attnlab::cpu
