// Modifiers that several families of memory instructions share.
#pragma once

#include "emulator/decode/decoder.h"
#include "emulator/machine/warp.h"

namespace attnlab::emulator {

/// Takes and ignores cache hints. Returns the number of operands, less a cache policy at their end.
size_t take_cache_hints(Decoder& decoder);
void take_scope(Decoder& decoder);

/// How a volatile, relaxed, acquiring or releasing access orders other accesses.
struct Ordering {
  bool strong = false, releases = false;

  void before_write(Warp& warp) const;
  void after_read(Warp& warp) const;
};
Ordering take_ordering(Decoder& decoder);

}  // namespace attnlab::emulator
