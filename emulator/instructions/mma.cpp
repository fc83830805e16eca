// `mma.sync` with a 16x8 result.
#include <cstring>

#include "emulator/instructions/family.h"
#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

/// Shorter operands repeat their last register.
using FourRegisters = std::array<Register, 4>;

FourRegisters as_four(const std::vector<Register>& places) {
  FourRegisters four;
  for (size_t index = 0; index < 4; ++index)
    four[index] = places[std::min(index, places.size() - 1)];
  return four;
}

struct MmaForm {
  TileProduct product;
  FourRegisters a, b, c, d;
};

void multiply_and_add(Warp& warp, const MmaForm& form) {
  if (!warp.meet_whole_warp()) return;
  ++warp.cluster().counters().mma_instructions;
  const auto rows_of = [&]<class Rows>(const FourRegisters& places, Rows) {
    return Rows{warp.row(places[0]), warp.row(places[1]), warp.row(places[2]), warp.row(places[3])};
  };
  WideFactor a, b;
  form.product.widen_a(rows_of(form.a, Fragment{}), a);
  form.product.widen_b(rows_of(form.b, Fragment{}), b);
  form.product.multiply_add(a, b, rows_of(form.c, Fragment{}), rows_of(form.d, Sums{}));
}

Execute decode_mma(Decoder& decoder) {
  decoder.take_all({"sync", "aligned", "row", "col"});
  const int k = 4 << decoder.take_one({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  const ProductTypes types = take_product_types(decoder);
  decoder.take_type({types.d});
  const int depth = k * bit_width(types.a) / 128;
  if (depth != 1 && depth != 2) decoder.refuse("unsupported shape for this type");
  const std::vector<Register> a = decoder.sources(1, Type::b32, 2 * depth);
  const std::vector<Register> b = decoder.sources(2, Type::b32, depth);
  std::vector<Register> c = decoder.sources(3, Type::b32, types.accumulators());
  const std::vector<Register> d = decoder.destinations(0, Type::b32, types.accumulators());
  // A register of C that D overwrites too early is read from a copy.
  std::vector<std::pair<Register, Register>> copies;
  for (size_t index = 1; index < c.size(); ++index) {
    if (std::ranges::count(std::span(d).first(index), c[index]) == 0) continue;
    c[index] = copies.emplace_back(decoder.scratch(), c[index]).first;
  }
  const MmaForm form{{types, depth}, as_four(a), as_four(b), as_four(c), as_four(d)};
  return [form, copies](Warp& warp) {
    for (const auto& [to, from] : copies)
      std::memcpy(warp.row(to), warp.row(from), sizeof(PerLane<uint32_t>));
    multiply_and_add(warp, form);
  };
}

}  // namespace

ProductTypes take_product_types(Decoder& decoder) {
  constexpr TypeSet fp8{Type::e4m3, Type::e5m2}, bytes{Type::s8, Type::u8};
  const Type d = decoder.take_type({Type::f32, Type::f16, Type::s32});
  if (d == Type::s32)
    return {d, decoder.take_type(bytes), decoder.take_type(bytes), decoder.take("satfinite")};
  const Type a = decoder.take_type(
      fp8 | (d == Type::f16 ? TypeSet{Type::f16} : TypeSet{Type::f16, Type::bf16, Type::tf32}));
  return {d, a, decoder.take_type(fp8.has(a) ? fp8 : TypeSet{a})};
}

Family mma_family() { return {{"mma", decode_mma}}; }

}  // namespace attnlab::emulator
