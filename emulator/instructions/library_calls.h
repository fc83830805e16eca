#pragma once

#include <string_view>
#include <vector>

#include "emulator/decode/decoder.h"

namespace attnlab::emulator {

/// The operands of `call`. Results and arguments are offsets in local memory.
struct Call {
  std::string_view callee;
  std::vector<uint64_t> results, arguments;
};

Call decode_call(Decoder& decoder);

}  // namespace attnlab::emulator
