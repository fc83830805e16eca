// The arithmetic of `mma` and `wgmma`, on matrices as they lie in a warp's registers.
//
// Lane `4 * g + t` holds word `t` of row `g` in each register of A, and of column `g` in each of B.
// A's registers go down first (rows 0-7, rows 8-15) and then along k; B's go along k. In C and D
// the lane holds columns `2 * t` and `2 * t + 1` of row `g`, then the same of row `g + 8`.
//
// Products are exact, and their sum is rounded to float32 after each addition, which tensor cores
// do not promise. Only a product beyond float32's range depends on whether the host can fuse it.
#pragma once

#include "emulator/machine/lanes.h"
#include "emulator/ptx/types.h"

namespace attnlab::emulator {

struct ProductTypes {
  Type d, a, b;
  /// An integer sum stops at the ends of its range, and does not wrap.
  bool saturates = false;

  /// Of C or D, for 16 rows and 8 columns.
  size_t accumulators() const { return d == Type::f16 ? 2 : 4; }
};

/// A's 16 rows or B's 8 columns, as floats. A slice has one element of each word of a register.
struct alignas(64) WideFactor {
  std::array<PerLane<float>, 16> slices;
};

using Fragment = std::array<const uint32_t*, 4>;
using Sums = std::array<uint32_t*, 4>;

/// D = A * B + C, for 16 rows and 8 columns.
class TileProduct {
 public:
  /// B has `depth` registers, 1 or 2, and A twice as many.
  TileProduct(const ProductTypes& types, int depth);

  void widen_a(const Fragment& registers, WideFactor& a) const { widen_a_(registers, depth_, a); }
  void widen_b(const Fragment& registers, WideFactor& b) const { widen_b_(registers, depth_, b); }
  void negate_a(WideFactor& a) const;
  /// A register of D may be the same one of C, but no other.
  void multiply_add(const WideFactor& a, const WideFactor& b, const Fragment& c,
                    const Sums& d) const;

 private:
  using Widen = void (*)(const Fragment&, int depth, WideFactor&);

  ProductTypes types_;
  int depth_, slices_;
  Widen widen_a_, widen_b_;
};

/// Of 8x8 elements of 16 bits, which fill one register.
void transpose_matrix(uint32_t* matrix);

}  // namespace attnlab::emulator
