#include "emulator/instructions/bulk_shape.h"

#include <fmt/format.h>

#include <algorithm>

#include "emulator/machine/access.h"
#include "emulator/machine/tensor_map.h"

namespace attnlab::emulator {
namespace {

TensorMap read_tensor_map(Warp& warp, int lane, uint64_t address, size_t rank) {
  if (space_of(address) == Space::local || space_of(address) == Space::shared) {
    warp.fail(
        FaultKind::illegal_operand, lane,
        "a tensor map must be a __grid_constant__ parameter, or in constant or global memory");
  }
  require_aligned(warp, lane, "tensor map", address, 64);
  TensorMap map;
  read_generic(warp, lane, address, &map, sizeof map);
  try {
    require(map.rank() == rank, "the rank differs");
    map.validate();
  } catch (const Refusal& refusal) {
    if (refusal.cause == Refusal::not_emulated) throw;
    warp.fail(FaultKind::illegal_operand, lane,
              fmt::format("no tensor map of rank {} is at this address: {}", rank, refusal.what()));
  }
  return map;
}

BulkShape shape_of_box(Warp& warp, int lane, const BulkOperand& box, bool loads) {
  const TensorMap map =
      read_tensor_map(warp, lane, address_in(warp, lane, box.address), box.coordinates.size());
  std::array<int64_t, TensorMap::max_rank> corner{};
  uint64_t rows = 1;
  for (uint32_t axis = 0; axis < map.rank(); ++axis) {
    corner[axis] = int32_t(warp.row(box.coordinates[axis])[lane]);
    if (!loads && corner[axis] < 0)
      warp.fail(FaultKind::illegal_operand, lane, "a stored box starts at a negative coordinate");
    if (axis > 0) rows *= map.box[axis];
  }
  if (rows > 1 << 16) warp.fail(FaultKind::out_of_bounds, lane, "a box outgrows shared memory");
  const uint64_t element_bytes = byte_size(map.element());
  const auto bytes_before = [&](int64_t column) {
    return std::clamp<int64_t>(column - corner[0], 0, map.box[0]) * element_bytes;
  };
  const Extent columns = {bytes_before(0), bytes_before(int64_t(map.extents[0])) - bytes_before(0)};

  BulkShape shape{
      .swizzle_bytes = map.swizzle_bytes(), .shared_alignment = 128, .element = map.element()};
  for (uint64_t index = 0; index < rows; ++index) {
    BulkRow row{map.address + corner[0] * element_bytes, uint32_t(map.box[0] * element_bytes),
                columns};
    for (uint64_t axis = 1, rest = index; axis < map.rank(); rest /= map.box[axis++]) {
      const uint64_t coordinate = corner[axis] + rest % map.box[axis];
      row.global += coordinate * map.strides[axis - 1];
      if (coordinate >= map.extents[axis]) row.inside = {};
    }
    shape.rows.push_back(row);
  }
  return shape;
}

}  // namespace

BulkShape shape_of(Warp& warp, int lane, const BulkOperand& operand, bool loads) {
  if (!operand.coordinates.empty()) return shape_of_box(warp, lane, operand, loads);
  const uint32_t size = warp.row(operand.size)[lane];
  require_aligned(warp, lane, "size", size, 16);
  return {.rows = {{address_in(warp, lane, operand.address), size, {0, size}}}};
}

void require_aligned(Warp& warp, int lane, const char* what, uint64_t value, uint32_t alignment) {
  if (value % alignment == 0) return;
  warp.fail(FaultKind::misaligned, lane,
            fmt::format("a bulk copy's {} is {} past a multiple of {}", what, value % alignment,
                        alignment));
}

}  // namespace attnlab::emulator
