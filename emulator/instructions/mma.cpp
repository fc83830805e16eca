// `mma.sync` with a 16x8 result: D = A * B + C.
//
// Lane `4 * g + t` holds word `t` of row `g` in each register of A, and of column `g` in each of B.
// A's registers go down first (rows 0-7, rows 8-15) and then along k; B's go along k. In C and D
// the lane holds columns `2 * t` and `2 * t + 1` of row `g`, then the same of row `g + 8`.
//
// Products are exact; their sum is rounded to float32 after each addition, which tensor cores do
// not promise.
#include <cstring>

#include "emulator/instructions/family.h"
#include "emulator/instructions/product_types.h"
#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

/// Rows 0-7 or 8-15 of C or D, row by row.
using HalfTile = std::array<float, 64>;
using Tile = std::array<HalfTile, 2>;

using FragmentRows = std::array<const uint32_t*, 4>;

/// One element of each word of a register, as floats. A step along k is one of a slice's four
/// words.
struct alignas(64) Slice : PerLane<float> {};
constexpr int max_slices = 8;

/// Writes one slice for each element of a word.
using Widen = void (*)(const uint32_t* words, Slice* slices);

template <class Format, int packed>
ATTNLAB_VECTORIZED void widen_register(const uint32_t* __restrict words, Slice* __restrict slices) {
  for (int lane = 0; lane < warp_size; ++lane) {
#pragma GCC unroll 4
    for (int element = 0; element < packed; ++element)
      slices[element][lane] = Format::to_float(words[lane] >> element * 32 / packed);
  }
}

/// Lays B's words out so that the same word of all 8 columns is adjacent.
ATTNLAB_VECTORIZED void group_by_word(const uint32_t* __restrict words,
                                      uint32_t* __restrict grouped) {
  for (int column = 0; column < 8; ++column) {
#pragma GCC unroll 4
    for (int word = 0; word < 4; ++word) grouped[8 * word + column] = words[4 * column + word];
  }
}

ATTNLAB_VECTORIZED void multiply_slices(const Slice* a, const Slice* b, int slices,
                                        HalfTile& product) {
  using Row = float __attribute__((vector_size(32)));
  Row sums[8] = {};
  for (int slice = 0; slice < slices; ++slice) {
#pragma GCC unroll 4
    for (int word = 0; word < 4; ++word) {
      Row b_row;
      std::memcpy(&b_row, &b[slice][8 * word], sizeof b_row);
#pragma GCC unroll 8
      for (int row = 0; row < 8; ++row) sums[row] += a[slice][4 * row + word] * b_row;
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < 8; ++row) std::memcpy(&product[8 * row], &sums[row], sizeof(Row));
}

/// The results go to a buffer first, since D's registers may be any of C's.
using Accumulators = std::array<PerLane<uint32_t>, 4>;

ATTNLAB_VECTORIZED void accumulate_floats(const Tile& product, const FragmentRows& c,
                                          Accumulators& __restrict d) {
  for (int half = 0; half < 2; ++half) {
    const uint32_t *even = c[2 * half], *odd = c[2 * half + 1];
    for (int lane = 0; lane < warp_size; ++lane) {
      d[2 * half][lane] = float_bits(product[half][2 * lane] + bits_float(even[lane]));
      d[2 * half + 1][lane] = float_bits(product[half][2 * lane + 1] + bits_float(odd[lane]));
    }
  }
}

ATTNLAB_VECTORIZED void accumulate_halves(const Tile& product, const FragmentRows& c,
                                          Accumulators& __restrict d) {
  for (int half = 0; half < 2; ++half) {
    const uint32_t* pairs = c[half];
    for (int lane = 0; lane < warp_size; ++lane) {
      d[half][lane] =
          pack_pair<Half>(product[half][2 * lane] + Half::to_float(pairs[lane]),
                          product[half][2 * lane + 1] + Half::to_float(pairs[lane] >> 16));
    }
  }
}

template <bool saturates>
void accumulate_integers(const Tile& product, const FragmentRows& c, Accumulators& d) {
  for (int index = 0; index < 4; ++index) {
    for (int lane = 0; lane < warp_size; ++lane)
      d[index][lane] =
          add_exact_sum(c[index][lane], product[index / 2][2 * lane + index % 2], saturates);
  }
}

struct MmaForm {
  Widen widen_a, widen_b;
  int packed;  ///< elements in a word
  void (*accumulate)(const Tile&, const FragmentRows&, Accumulators&);
  std::vector<Register> a, b, c, d;
};

void multiply_and_add(Warp& warp, const MmaForm& form) {
  if (!warp.meet_whole_warp()) return;
  ++warp.cluster().counters().mma_instructions;
  Slice a[2][max_slices], b[max_slices];
  for (size_t part = 0; part < form.b.size(); ++part) {
    alignas(64) PerLane<uint32_t> grouped;
    group_by_word(warp.row(form.b[part]), grouped.data());
    form.widen_b(grouped.data(), &b[part * form.packed]);
    for (size_t half = 0; half < 2; ++half)
      form.widen_a(warp.row(form.a[2 * part + half]), &a[half][part * form.packed]);
  }
  alignas(64) Tile product;
  for (size_t half = 0; half < 2; ++half)
    multiply_slices(a[half], b, int(form.b.size()) * form.packed, product[half]);
  FragmentRows c{};
  for (size_t index = 0; index < form.c.size(); ++index) c[index] = warp.row(form.c[index]);
  alignas(64) Accumulators sums;
  form.accumulate(product, c, sums);
  for (size_t index = 0; index < form.d.size(); ++index)
    std::memcpy(warp.row(form.d[index]), &sums[index], sizeof sums[index]);
}

Widen widening_of(Type type) {
  return for_factor(type, []<class Format, class Bits>(Format, Bits) -> Widen {
    return widen_register<Format, 4 / sizeof(Bits)>;
  });
}

Execute decode_mma(Decoder& decoder) {
  decoder.take_all({"sync", "aligned", "row", "col"});
  const int k = 4 << decoder.take_one({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  const ProductTypes types = take_product_types(decoder);
  decoder.take_type({types.d});
  const int packed = 32 / bit_width(types.a), depth = k / packed / 4;
  if (depth != 1 && depth != 2) decoder.refuse("unsupported shape for this type");
  const size_t outputs = types.d == Type::f16 ? 2 : 4;
  MmaForm form{.widen_a = widening_of(types.a),
               .widen_b = widening_of(types.b),
               .packed = packed,
               .accumulate = types.d == Type::f16 ? accumulate_halves : accumulate_floats,
               .a = decoder.sources(1, Type::b32, 2 * depth),
               .b = decoder.sources(2, Type::b32, depth),
               .c = decoder.sources(3, Type::b32, outputs),
               .d = decoder.destinations(0, Type::b32, outputs)};
  if (types.d == Type::s32)
    form.accumulate = types.saturates ? accumulate_integers<true> : accumulate_integers<false>;
  return [form](Warp& warp) { multiply_and_add(warp, form); };
}

}  // namespace

Family mma_family() { return {{"mma", decode_mma}}; }

}  // namespace attnlab::emulator
