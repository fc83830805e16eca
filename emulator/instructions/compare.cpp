// Comparisons and selection.
#include "emulator/instructions/float_formats.h"
#include "emulator/instructions/lanewise.h"

namespace attnlab::emulator {
namespace {

enum Outcome : uint32_t { below = 1, equal = 2, above = 4, unordered = 8 };

/// The set of outcomes for which the comparison holds.
uint32_t take_comparison(Decoder& decoder) {
  if (const auto unsigned_form = decoder.take_any({"lo", "ls", "hi", "hs"})) {
    return std::array<uint32_t, 4>{below, below | equal, above, above | equal}[*unsigned_form];
  }
  // Listed so that a name's position, counted from 1, is its set of Outcome bits.
  return 1 + decoder.take_one({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ",
                               "leu", "gtu", "neu", "geu"});
}

template <class T>
bool comparison_holds(T a, T b, uint32_t accepted) {
  const uint32_t outcome =
      select_bits(a < b, below, 0) | select_bits(a == b, equal, 0) | select_bits(a > b, above, 0);
  return (select_bits(outcome == 0, unordered, outcome) & accepted) != 0;
}

template <class Format, int shift>
RowKernel half_comparison() {
  return each_lane([](uint32_t a, uint32_t b, uint32_t accepted) {
    return comparison_holds(Format::to_float(a >> shift), Format::to_float(b >> shift), accepted);
  });
}

RowKernel comparison_kernel(Type type, bool flushes, bool upper_half) {
  if (element_of(type) == Type::f16)
    return upper_half ? half_comparison<Half, 16>() : half_comparison<Half, 0>();
  if (element_of(type) == Type::bf16)
    return upper_half ? half_comparison<Bfloat, 16>() : half_comparison<Bfloat, 0>();
  if (flushes) {
    return each_lane([](float a, float b, uint32_t accepted) {
      return comparison_holds(flush_subnormal(a), flush_subnormal(b), accepted);
    });
  }
  const auto compare = []<class T>(T) {
    return each_lane([](T a, T b, uint32_t accepted) { return comparison_holds(a, b, accepted); });
  };
  return float_types.has(type) ? for_float(type, compare) : for_integer(type, compare);
}

/// The part that `set` and `setp` share: a comparison, combined with an optional predicate.
class Comparison {
 public:
  explicit Comparison(Decoder& decoder)
      : decoder_(decoder),
        type_(decoder.take_type(scalar_types | half_types)),
        flushes_(type_ == Type::f32 && decoder.take("ftz")),
        accepted_(take_comparison(decoder)),
        combiner_(decoder.take_any({"and", "or", "xor"})) {}

  bool is_pair() const { return element_of(type_) != type_; }

  /// With `second`, gives the `q` of `p|q`: a packed pair's upper half, or a scalar's negated test.
  Execute into(Register result, bool second) {
    const uint32_t accepted = second && !is_pair() ? ~accepted_ : accepted_;
    const Register outcome = combiner_ ? decoder_.scratch() : result;
    Execute compare =
        apply(comparison_kernel(type_, flushes_, second && is_pair()), outcome,
              {decoder_.source(1, type_), decoder_.source(2, type_), decoder_.constant(accepted)});
    if (!combiner_) return compare;
    const Predicate other = decoder_.predicate(3);
    const uint32_t truth_table = std::array{0b1000, 0b1110, 0b0110}[*combiner_];
    const RowKernel combine =
        each_lane([](uint32_t a, uint32_t b, uint32_t negated, uint32_t table) {
          return table >> (2 * (a & 1) + ((b ^ negated) & 1));
        });
    return in_sequence(std::move(compare),
                       apply(combine, result,
                             {outcome, other.value, decoder_.constant(other.negated),
                              decoder_.constant(truth_table)}));
  }

 private:
  Decoder& decoder_;
  Type type_;
  bool flushes_;
  uint32_t accepted_;
  std::optional<int> combiner_;
};

Execute decode_set_predicate(Decoder& decoder) {
  Comparison comparison(decoder);
  const Register first = decoder.destination(0, Type::pred);
  const std::optional<Register> second = decoder.second_destination();
  if (!second) return comparison.into(first, false);
  // The first destination may also be the predicate operand, so it is written last.
  const Register held = decoder.scratch();
  return in_sequence(in_sequence(comparison.into(held, false), comparison.into(*second, true)),
                     apply(each_lane([](uint32_t a) { return a; }), first, {held}));
}

Execute decode_set(Decoder& decoder) {
  const Type type = decoder.take_type(
      half_types | TypeSet{Type::u16, Type::s16, Type::u32, Type::s32, Type::f32});
  Comparison comparison(decoder);
  const uint32_t truth = integer_types.has(type) ? UINT32_MAX : encode_float(1, element_of(type));
  const Register low = decoder.scratch(), high = comparison.is_pair() ? decoder.scratch() : low;
  Execute compare = comparison.into(low, false);
  if (comparison.is_pair()) compare = in_sequence(std::move(compare), comparison.into(high, true));
  const RowKernel spread = each_lane([](bool in_low, bool in_high, uint32_t value) {
    return value & (select_bits(in_low, 0xFFFF, 0) | select_bits(in_high, 0xFFFF0000, 0));
  });
  const Register value = decoder.constant(comparison.is_pair() ? truth | truth << 16 : truth);
  return in_sequence(std::move(compare),
                     apply(spread, decoder.destination(0, type), {low, high, value}));
}

Execute decode_select(Decoder& decoder) {
  const auto select = []<class T>(T) {
    return each_lane([](T a, T b, uint32_t first) { return b ^ ((a ^ b) & (0 - T{first & 1})); });
  };
  return apply(for_word(decoder.take_type(scalar_types), select), decoder);
}

Execute decode_test_class(Decoder& decoder) {
  enum : uint32_t { normal = 1, subnormal = 2, infinite = 4, not_a_number = 8 };
  constexpr uint32_t classes[] = {normal,       subnormal,          infinite,
                                  not_a_number, normal | subnormal, normal | subnormal | infinite};
  const int wanted =
      decoder.take_one({"normal", "subnormal", "infinite", "notanumber", "finite", "number"});
  // PTX counts zero as normal.
  const auto test = []<class T>(T) {
    return each_lane([](T a, uint32_t accepted) {
      if (!std::isfinite(a)) return (accepted & (std::isinf(a) ? infinite : not_a_number)) != 0;
      return (accepted & (flush_subnormal(a) == a ? normal : subnormal)) != 0;
    });
  };
  return apply(for_float(decoder.take_type(float_types), test), decoder,
               {decoder.constant(classes[wanted])});
}

}  // namespace

Family compare_family() {
  return {
      {"setp", decode_set_predicate},
      {"set", decode_set},
      {"selp", decode_select},
      {"testp", decode_test_class},
  };
}

}  // namespace attnlab::emulator
