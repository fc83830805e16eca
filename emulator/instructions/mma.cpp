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
#include "emulator/instructions/float_formats.h"
#include "emulator/machine/block.h"

namespace attnlab::emulator {
namespace {

/// Rows 0-7 or 8-15 of C or D, row by row.
using HalfTile = std::array<float, 64>;
using Tile = std::array<HalfTile, 2>;

using FragmentRows = std::array<const uint32_t*, 4>;
struct Factors {
  FragmentRows a, b;
};

/// A * B, where a word holds `packed` elements and B has `depth` registers.
template <class Format, int packed, int depth>
ATTNLAB_VECTORIZED void multiply_fragments(const Factors& factors, Tile& product) {
  constexpr int element_bits = 32 / packed;
  alignas(64) float a[2][depth * packed][warp_size], b[depth * packed][warp_size];
  for (int part = 0; part < depth; ++part) {
    alignas(64) uint32_t b_by_word[warp_size];
    for (int column = 0; column < 8; ++column) {
#pragma GCC unroll 4
      for (int word = 0; word < 4; ++word)
        b_by_word[8 * word + column] = factors.b[part][4 * column + word];
    }
    const uint32_t *upper = factors.a[2 * part], *lower = factors.a[2 * part + 1];
    for (int lane = 0; lane < warp_size; ++lane) {
#pragma GCC unroll 4
      for (int element = 0; element < packed; ++element) {
        const int slice = part * packed + element, shift = element * element_bits;
        a[0][slice][lane] = Format::to_float(upper[lane] >> shift);
        a[1][slice][lane] = Format::to_float(lower[lane] >> shift);
        b[slice][lane] = Format::to_float(b_by_word[lane] >> shift);
      }
    }
  }

  using Row = float __attribute__((vector_size(32)));
  for (int half = 0; half < 2; ++half) {
    Row sums[8] = {};
    for (int slice = 0; slice < depth * packed; ++slice) {
      const float* a_slice = a[half][slice];
#pragma GCC unroll 4
      for (int word = 0; word < 4; ++word) {
        Row b_row;
        std::memcpy(&b_row, &b[slice][8 * word], sizeof b_row);
#pragma GCC unroll 8
        for (int row = 0; row < 8; ++row) sums[row] += a_slice[4 * row + word] * b_row;
      }
    }
#pragma GCC unroll 8
    for (int row = 0; row < 8; ++row) std::memcpy(&product[half][8 * row], &sums[row], sizeof(Row));
  }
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

struct MmaForm {
  Type input;
  int k;
  int depth;
  void (*multiply)(const Factors&, Tile&);
};

template <class Format, int packed, int depth>
MmaForm mma_form(Type input) {
  return {input, 4 * packed * depth, depth, multiply_fragments<Format, packed, depth>};
}

MmaForm take_mma_form(Decoder& decoder) {
  const int k = 4 << decoder.take_one({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  const Type input = decoder.take_type({Type::f16, Type::bf16, Type::tf32, Type::e4m3, Type::e5m2});
  decoder.take_type({input});
  for (const MmaForm& form :
       {mma_form<Half, 2, 2>(Type::f16), mma_form<Half, 2, 1>(Type::f16),
        mma_form<Bfloat, 2, 2>(Type::bf16), mma_form<Bfloat, 2, 1>(Type::bf16),
        mma_form<TensorFloat, 1, 2>(Type::tf32), mma_form<TensorFloat, 1, 1>(Type::tf32),
        mma_form<E4m3, 4, 2>(Type::e4m3), mma_form<E5m2, 4, 2>(Type::e5m2)}) {
    if (form.input == input && form.k == k) return form;
  }
  decoder.refuse("unsupported shape for this type");
}

FragmentRows rows_of(Warp& warp, const std::vector<Register>& places) {
  FragmentRows rows{};
  for (size_t index = 0; index < places.size(); ++index) rows[index] = warp.row(places[index]);
  return rows;
}

Execute decode_mma(Decoder& decoder) {
  decoder.take_all({"sync", "aligned", "row", "col"});
  const Type output = decoder.take_type({Type::f32, Type::f16});
  const MmaForm form = take_mma_form(decoder);
  decoder.take_type({output});
  const size_t outputs = output == Type::f32 ? 4 : 2;
  const auto accumulate = output == Type::f32 ? accumulate_floats : accumulate_halves;
  return [multiply = form.multiply, accumulate, a = decoder.sources(1, Type::b32, 2 * form.depth),
          b = decoder.sources(2, Type::b32, form.depth), c = decoder.sources(3, Type::b32, outputs),
          d = decoder.destinations(0, Type::b32, outputs)](Warp& warp) {
    if (!warp.meet_whole_warp()) return;
    ++warp.block().launch().counters.mma_instructions;
    alignas(64) Tile product;
    alignas(64) Accumulators sums;
    multiply({rows_of(warp, a), rows_of(warp, b)}, product);
    accumulate(product, rows_of(warp, c), sums);
    for (size_t index = 0; index < d.size(); ++index)
      std::memcpy(warp.row(d[index]), &sums[index], sizeof sums[index]);
  };
}

}  // namespace

Family mma_family() { return {{"mma", decode_mma}}; }

}  // namespace attnlab::emulator
