// Which bytes of global memory a bulk copy moves.
#pragma once

#include "emulator/machine/warp.h"

namespace attnlab::emulator {

/// Contiguous bytes of a copy. `inside` is the part within the tensor's bounds: a load gives zeros
/// for the rest, and a store skips it.
struct BulkRow {
  uint64_t global;
  uint32_t size;
  Extent inside;
};

/// In shared memory the rows lie end to end, before the swizzle.
struct BulkShape {
  std::vector<BulkRow> rows;
  uint32_t swizzle_bytes = 16, shared_alignment = 16;
  std::optional<Type> element;  ///< of a tensor

  uint64_t bytes() const { return rows.size() * rows[0].size; }
};

/// A range, or with coordinates a box of the tensor whose map is at `address`.
struct BulkOperand {
  Address address;
  Register size;
  std::vector<Register> coordinates;
};

BulkShape shape_of(Warp& warp, int lane, const BulkOperand& operand, bool loads);

void require_aligned(Warp& warp, int lane, const char* what, uint64_t value, uint32_t alignment);

}  // namespace attnlab::emulator
