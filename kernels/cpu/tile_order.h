// How each code path pads a tile of keys, and in which order it takes them.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/schedule.h"

namespace attnlab::cpu {

/// Decode sums this many keys of a head before it adds them to a row's total. With fewer, that
/// total would be rounded more often than the error bound allows.
inline constexpr int64_t keys_per_group = 16;

/// Decode cuts a tile into this many runs of keys, and takes a key from each in turn. Memory serves
/// several steady streams faster than one, or than rows that lie a token apart.
inline constexpr int64_t decode_streams = 8;

inline Span padded_tile(CodePath code_path, Span keys) {
  return code_path == CodePath::decode ? round_out(keys, keys_per_group)
                                       : round_out(keys, key_step);
}

/// The slot of each key of a padded tile: its place in the order in which the code path reads them.
inline const std::uint8_t* key_slots(CodePath code_path, Span padded) {
  // Indexed by the length of decode's runs. Entry 0 is the plain order, for prefill.
  static constexpr auto orders = [] {
    std::array<std::array<std::uint8_t, max_tile_keys>, max_tile_keys / decode_streams + 1> all{};
    for (size_t run = 0; run < all.size(); ++run) {
      for (size_t key = 0; key < max_tile_keys; ++key) {
        all[run][key] = run == 0 ? key : key % run * decode_streams + key / run;
      }
    }
    return all;
  }();
  return orders[code_path == CodePath::decode ? padded.size() / decode_streams : 0].data();
}

}  // namespace attnlab::cpu
