// Modifiers that several families of memory instructions share.
#pragma once

#include "emulator/decode/decoder.h"
#include "emulator/machine/warp.h"

namespace attnlab::emulator {

/// Hints change nothing here. A cache policy is the last operand; returns how many come before it.
size_t take_cache_hints(Decoder& decoder);
void take_scope(Decoder& decoder);

/// What an access means to the race checker beyond its own bytes.
struct Ordering {
  bool strong = false, releases = false;

  void before_write(Warp& warp) const;
  void after_read(Warp& warp) const;
};
Ordering take_ordering(Decoder& decoder);

}  // namespace attnlab::emulator
