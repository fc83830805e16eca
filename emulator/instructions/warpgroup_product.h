// The arithmetic of `wgmma`, and where its operands lie: D[64 x N] += A[64 x K] B[N x K]ᵀ.
#pragma once

#include <span>

#include "emulator/instructions/product_types.h"
#include "emulator/machine/async_access.h"

namespace attnlab::emulator {

/// A or B. Whatever the type, K elements take 32 bytes.
struct ProductOperand {
  static constexpr uint32_t row_bytes = 32, max_rows = 256, max_depth = 32;

  /// Rows `first` ... `first + count - 1`, from where a matrix descriptor says. A `transposed`
  /// matrix has the elements of a column side by side.
  void load(AsyncAccess& shared, uint64_t descriptor, bool transposed, uint32_t first,
            uint32_t count);
  /// A warp's 16 rows, which lie in four registers as they do for `mma.sync`.
  void load(Warp& warp, std::span<const Register> fragment, uint32_t first);
  /// Fills `values`, and returns K.
  uint32_t widen(Type type, uint32_t rows, bool negated);

  alignas(64) std::byte bytes[max_rows][row_bytes];
  /// [row][K]
  alignas(64) float values[max_rows * max_depth];
};

/// Warp w has rows 16w ... 16w + 15 of D, each 8 columns of them in four registers, or
/// two of f16, as for `mma.sync`. Products are exact, and summed in float32. Lanes outside `kept`
/// start from zero.
void accumulate_product(std::span<Warp> warps, const ProductTypes& types,
                        std::span<const Register> d, Predicate kept, const ProductOperand& a,
                        const ProductOperand& b, uint32_t depth);

}  // namespace attnlab::emulator
