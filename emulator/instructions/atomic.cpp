// `atom`, `red` and fences. Lanes take their turns in rising order.
#include <cstring>

#include "emulator/instructions/family.h"
#include "emulator/instructions/float_formats.h"
#include "emulator/instructions/lanewise.h"
#include "emulator/machine/access.h"
#include "emulator/machine/block.h"

namespace attnlab::emulator {
namespace {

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

template <class Format>
uint64_t add_pairs(uint32_t a, uint32_t b) {
  return pack_pair<Format>(Format::to_float(a) + Format::to_float(b),
                           Format::to_float(a >> 16) + Format::to_float(b >> 16));
}

uint64_t atomic_sum(Type type, uint64_t a, uint64_t b, bool in_shared_memory) {
  switch (element_of(type)) {
    case Type::f16:
      return add_pairs<Half>(a, b);
    case Type::bf16:
      return add_pairs<Bfloat>(a, b);
    case Type::f64:
      return to_word(from_word<double>(a) + from_word<double>(b));
    case Type::f32:
      if (in_shared_memory) return to_word(bits_float(a) + bits_float(b));
      return to_word(
          flush_subnormal(flush_subnormal(bits_float(a)) + flush_subnormal(bits_float(b))));
    default:
      return a + b;
  }
}

/// `old` and `b` are extended to 64 bits.
uint64_t updated_value(Update update, Type type, uint64_t old, uint64_t b, uint64_t c) {
  const bool below = is_signed(type) ? int64_t(old) < int64_t(b) : old < b;
  switch (update) {
    case Update::min:
      return below ? old : b;
    case Update::max:
      return below ? b : old;
    case Update::increment:
      return below ? old + 1 : 0;
    case Update::decrement:
      return old == 0 || old > b ? b : old - 1;
    case Update::bit_and:
      return old & b;
    case Update::bit_or:
      return old | b;
    case Update::bit_xor:
      return old ^ b;
    case Update::swap_if_equal:
      return old == b ? c : old;
    default:
      return b;
  }
}

template <bool returns_old>
Execute decode_atomic(Decoder& decoder) {
  take_cache_hints(decoder);
  const Ordering ordering{.strong = true, .releases = take_ordering(decoder).releases};
  const auto update = Update(
      decoder.take_one({"add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"}));
  const Type type = decoder.take_type(update == Update::add ? scalar_types | half_types
                                                            : bit_types | integer_types);
  if (half_types.has(type)) decoder.take_one({"noftz"});
  const size_t first = returns_old ? 1 : 0;
  const MemoryOperand memory = decoder.memory(first, decoder.take_space());
  const Register b = decoder.source(first + 1, type);
  const Register c = update == Update::swap_if_equal ? decoder.source(first + 2, type) : b;
  const Register result = returns_old ? decoder.destination(0, type) : decoder.scratch(b.wide);
  const Access access{.space = memory.space,
                      .address = memory.address,
                      .size = byte_size(type),
                      .reads = true,
                      .writes = true,
                      .manner = RaceChecker::strong};
  return [=](Warp& warp) {
    ordering.before_write(warp);
    Locations cells(warp, access, warp.active());
    for (const int lane : Lanes(warp.active())) {
      uint64_t old = 0;
      std::memcpy(&old, cells.read(lane), access.size);
      const uint64_t operand = extend(warp.get(b, lane), type);
      const uint64_t value =
          update == Update::add
              ? atomic_sum(type, old, operand, cells.is_shared(lane))
              : updated_value(update, type, extend(old, type), operand, warp.get(c, lane));
      cells.write(lane, &value);
      warp.set(result, lane, old);
    }
    ordering.after_read(warp);
  };
}

Execute decode_fence(Decoder& decoder) {
  decoder.take("mbarrier_init");
  decoder.take_any({"sc", "acq_rel", "acquire", "release"});
  decoder.take_one({"cta", "cluster", "gpu", "gl", "sys"});
  return [](Warp& warp) { warp.block().races().fence(warp.index()); };
}

/// Races in global memory are not checked, so a fence for that space alone does nothing.
Execute decode_proxy_fence(Decoder& decoder) {
  if (decoder.take_space() == Space::global) return [](Warp&) {};
  return [](Warp& warp) { warp.block().races().fence_proxy(warp.index()); };
}

}  // namespace

Family atomic_family() {
  return {
      {"atom", decode_atomic<true>}, {"red", decode_atomic<false>},
      {"fence", decode_fence},       {"fence.proxy.async", decode_proxy_fence},
      {"membar", decode_fence},
  };
}

}  // namespace attnlab::emulator
