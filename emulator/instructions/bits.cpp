// Logic, shifts and bit fields.
#include <algorithm>
#include <functional>

#include "emulator/instructions/lanewise.h"

namespace attnlab::emulator {
namespace {

constexpr TypeSet logic_types = bit_types | TypeSet{Type::pred};
constexpr TypeSet word_types{Type::b32, Type::b64};
constexpr TypeSet field_types{Type::u32, Type::s32, Type::u64, Type::s64};

template <class T>
constexpr uint32_t bits_in = 8 * sizeof(T);

template <class T>
T low_ones(uint32_t count) {
  return count >= bits_in<T> ? ~T{0} : (T{1} << count) - 1;
}

template <class Operator>
Execute decode_logic(Decoder& decoder) {
  const auto logic = []<class T>(T) {
    return each_lane([](T a, T b) { return Operator{}(a, b); });
  };
  return apply(for_word(decoder.take_type(logic_types), logic), decoder);
}

Execute decode_not(Decoder& decoder) {
  const auto invert = []<class T>(T) { return each_lane([](T a) { return ~a; }); };
  return apply(for_word(decoder.take_type(logic_types), invert), decoder);
}

Execute decode_lookup_logic(Decoder& decoder) {
  decoder.take_type({Type::b32});
  const auto look_up = [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    const auto choose = [](uint32_t by, uint32_t one, uint32_t zero) {
      return (by & one) | (~by & zero);
    };
    const auto by_c = [&](int row) {
      return choose(c, 0 - (table >> (row + 1) & 1), 0 - (table >> row & 1));
    };
    return choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)));
  };
  return apply(each_lane(look_up), decoder);
}

Execute decode_shift_left(Decoder& decoder) {
  const auto shift = []<class T>(T) {
    return each_lane(
        [](T a, uint32_t by) { return T(a << by % bits_in<T>) & (0 - T{by < bits_in<T>}); });
  };
  return apply(for_word(decoder.take_type(bit_types), shift), decoder);
}

Execute decode_shift_right(Decoder& decoder) {
  const auto shift = []<class T>(T) {
    return each_lane([](T a, uint32_t by) {
      const T shifted = a >> std::min(by, bits_in<T> - 1);
      return std::is_signed_v<T> || by < bits_in<T> ? shifted : T{0};
    });
  };
  return apply(for_integer(decoder.take_type(bit_types | integer_types), shift), decoder);
}

Execute decode_funnel_shift(Decoder& decoder) {
  decoder.take_type({Type::b32});
  const Register mask =
      decoder.constant(decoder.take_one({"wrap", "clamp"}) == 0 ? 31 : UINT32_MAX);
  const auto left = [](uint32_t low, uint32_t high, uint32_t by, uint32_t kept) {
    return uint32_t((uint64_t{high} << 32 | low) << std::min(by & kept, 32U) >> 32);
  };
  const auto right = [](uint32_t low, uint32_t high, uint32_t by, uint32_t kept) {
    return uint32_t((uint64_t{high} << 32 | low) >> std::min(by & kept, 32U));
  };
  return apply(decoder.take_one({"l", "r"}) == 0 ? each_lane(left) : each_lane(right), decoder,
               {mask});
}

Execute decode_permute(Decoder& decoder) {
  decoder.take_type({Type::b32});
  const auto permute = [](uint32_t a, uint32_t b, uint32_t selectors) {
    const auto pick = [&](int place) {
      const uint32_t selector = selectors >> 4 * place;
      const uint32_t byte = ((selector & 4) != 0 ? b : a) >> 8 * (selector & 3) & 0xFF;
      return ((selector & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * place;
    };
    return pick(0) | pick(1) | pick(2) | pick(3);
  };
  return apply(each_lane(permute), decoder);
}

Execute decode_extract_field(Decoder& decoder) {
  const Type type = decoder.take_type(field_types);
  const auto extract = []<class T>(T) {
    return each_lane([](T a, uint32_t position, uint32_t length, bool extends_sign) {
      position &= 0xFF;
      length &= 0xFF;
      if (length == 0) return T{0};
      const bool negative =
          extends_sign && (a >> std::min(position + length - 1, bits_in<T> - 1) & 1) != 0;
      if (position >= bits_in<T>) return 0 - T{negative};
      const T inside = low_ones<T>(std::min(length, bits_in<T> - position));
      return (a >> position & inside) | (negative ? ~inside : 0);
    });
  };
  return apply(for_word(type, extract), decoder, {decoder.constant(is_signed(type))});
}

Execute decode_insert_field(Decoder& decoder) {
  const auto insert = []<class T>(T) {
    return each_lane([](T field, T into, uint32_t position, uint32_t length) {
      position &= 0xFF;
      if (position >= bits_in<T>) return into;
      const T inside = low_ones<T>(length & 0xFF) << position;
      return (field << position & inside) | (into & ~inside);
    });
  };
  return apply(for_word(decoder.take_type(word_types), insert), decoder);
}

Execute decode_population_count(Decoder& decoder) {
  const auto count = []<class T>(T) { return each_lane([](T a) { return std::popcount(a); }); };
  return apply(for_word(decoder.take_type(word_types), count), decoder);
}

Execute decode_leading_zeros(Decoder& decoder) {
  const auto count = []<class T>(T) { return each_lane([](T a) { return std::countl_zero(a); }); };
  return apply(for_word(decoder.take_type(word_types), count), decoder);
}

Execute decode_find_top_bit(Decoder& decoder) {
  const Type type = decoder.take_type(field_types);
  const auto find = []<class T>(T) {
    return each_lane([](T a, bool has_sign, bool as_shift) {
      if (has_sign && a >> (bits_in<T> - 1) != 0) a = ~a;
      return a != 0 && as_shift ? std::countl_zero(a) : int(std::bit_width(a)) - 1;
    });
  };
  return apply(for_word(type, find), decoder,
               {decoder.constant(is_signed(type)), decoder.constant(decoder.take("shiftamt"))});
}

Execute decode_reverse_bits(Decoder& decoder) {
  const auto reverse = []<class T>(T) {
    return each_lane([](T a) {
      T reversed = 0;
      for (uint32_t bit = 0; bit < bits_in<T>; ++bit) reversed = reversed << 1 | (a >> bit & 1);
      return reversed;
    });
  };
  return apply(for_word(decoder.take_type(word_types), reverse), decoder);
}

}  // namespace

Family bits_family() {
  return {
      {"and", decode_logic<std::bit_and<>>},
      {"or", decode_logic<std::bit_or<>>},
      {"xor", decode_logic<std::bit_xor<>>},
      {"not", decode_not},
      {"lop3", decode_lookup_logic},
      {"shl", decode_shift_left},
      {"shr", decode_shift_right},
      {"shf", decode_funnel_shift},
      {"prmt", decode_permute},
      {"bfe", decode_extract_field},
      {"bfi", decode_insert_field},
      {"popc", decode_population_count},
      {"clz", decode_leading_zeros},
      {"bfind", decode_find_top_bit},
      {"brev", decode_reverse_bits},
  };
}

}  // namespace attnlab::emulator
