// What an atomic or a reducing copy does to one element.
#pragma once

#include "emulator/decode/decoder.h"

namespace attnlab::emulator {

enum class Update {
  add,
  min,
  max,
  increment,
  decrement,
  bit_and,
  bit_or,
  bit_xor,
  exchange,
  swap_if_equal
};

/// Takes the operation's modifier.
Update take_update(Decoder& decoder);
TypeSet types_for(Update update);

/// `c` is what `swap_if_equal` stores.
uint64_t updated(Update update, Type type, uint64_t old, uint64_t b, uint64_t c,
                 bool in_shared_memory);

}  // namespace attnlab::emulator
