#include "emulator/instructions/update.h"

#include "emulator/instructions/float_formats.h"
#include "emulator/instructions/lanewise.h"

namespace attnlab::emulator {
namespace {

template <class Format>
uint64_t updated_pair(Update update, uint32_t a, uint32_t b) {
  const auto half = [&](int shift) {
    const float x = Format::to_float(a >> shift), y = Format::to_float(b >> shift);
    if (update == Update::add) return x + y;
    return update == Update::max ? extreme_of<true>(x, y, false) : extreme_of<false>(x, y, false);
  };
  return pack_pair<Format>(half(0), half(16));
}

uint64_t atomic_sum(Type type, uint64_t a, uint64_t b, bool in_shared_memory) {
  switch (type) {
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

}  // namespace

Update take_update(Decoder& decoder) {
  return Update(
      decoder.take_one({"add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"}));
}

TypeSet types_for(Update update) {
  if (update == Update::add) return scalar_types | half_types;
  return update <= Update::max ? integer_types | half_types : bit_types | integer_types;
}

uint64_t updated(Update update, Type type, uint64_t old, uint64_t b, uint64_t c,
                 bool in_shared_memory) {
  if (half_types.has(type)) {
    return element_of(type) == Type::f16 ? updated_pair<Half>(update, old, b)
                                         : updated_pair<Bfloat>(update, old, b);
  }
  if (update == Update::add) return atomic_sum(type, old, b, in_shared_memory);
  return updated_value(update, type, extend(old, type), extend(b, type), c);
}

}  // namespace attnlab::emulator
