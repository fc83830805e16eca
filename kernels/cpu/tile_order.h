// How each code path pads a tile of keys, and in which order it takes them.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/schedule.h"

namespace attnlab::cpu {

/// Decode cuts a tile into this many runs of keys, and multiplies one key from each at a time: a
/// key group. Memory then sees as many steady streams, which it serves faster than one.
inline constexpr int64_t keys_per_group = key_step;

inline Span padded_tile(Span keys) { return round_out(keys, key_step); }

/// The slot of each key of a padded tile: its place in the order in which the code path reads them.
inline const std::uint8_t* key_slots(CodePath code_path, Span padded) {
  // Indexed by the length of decode's runs. Entry 0 is the plain order, for prefill.
  static constexpr auto orders = [] {
    std::array<std::array<std::uint8_t, max_tile_keys>, max_tile_keys / keys_per_group + 1> all{};
    for (size_t run = 0; run < all.size(); ++run) {
      for (size_t key = 0; key < max_tile_keys; ++key) {
        all[run][key] = run == 0 ? key : key % run * keys_per_group + key / run;
      }
    }
    return all;
  }();
  return orders[code_path == CodePath::decode ? padded.size() / keys_per_group : 0].data();
}

}  // namespace attnlab::cpu
