#include "emulator/instructions/memory_modifiers.h"

#include "emulator/machine/block.h"

namespace attnlab::emulator {

size_t take_cache_hints(Decoder& decoder) {
  decoder.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  decoder.take_any({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
                    "L1::no_allocate"});
  decoder.take_any({"L2::evict_normal", "L2::evict_first", "L2::evict_last"});
  decoder.take_any({"L2::64B", "L2::128B", "L2::256B"});
  if (!decoder.take("L2::cache_hint")) return decoder.operand_count();
  decoder.source(decoder.operand_count() - 1, Type::b64);
  return decoder.operand_count() - 1;
}

void take_scope(Decoder& decoder) { decoder.take_any({"cta", "cluster", "gpu", "sys"}); }

Ordering take_ordering(Decoder& decoder) {
  take_scope(decoder);
  if (decoder.take_any({"release", "acq_rel"})) return {.strong = true, .releases = true};
  if (decoder.take_any({"volatile", "relaxed", "acquire"})) return {.strong = true};
  decoder.take("weak");
  return {};
}

void Ordering::before_write(Warp& warp) const {
  if (releases) warp.block().races().fence(warp.index());
  if (strong) warp.block().races().publish(warp.index());
}

void Ordering::after_read(Warp& warp) const {
  if (strong) warp.block().races().observe(warp.index());
}

}  // namespace attnlab::emulator
