// TMA: `cp.async.bulk` between global and shared memory, of a range or of a tensor's box.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "emulator/instructions/family.h"
#include "emulator/machine/access.h"
#include "emulator/machine/async_access.h"
#include "emulator/machine/block.h"
#include "emulator/machine/tensor_map.h"

namespace attnlab::emulator {
namespace {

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
};

struct BulkCopy {
  bool loads;
  /// For a tensor, `global` is the address of its map.
  Address shared, global, mbarrier;
  std::vector<Register> coordinates;
  Register size;
};

/// A warp's stores that have not been waited for.
struct BulkStores {
  struct Store {
    int lane;
    uint32_t group;
    RaceChecker::Completion completion;
  };
  PerLane<uint32_t> committed_groups{};
  std::vector<Store> stores;
};

uint64_t address_in(Warp& warp, int lane, Address address) {
  return warp.get(address.base, lane) + address.offset;
}

void require_aligned(Warp& warp, int lane, const char* what, uint64_t value, uint32_t alignment) {
  if (value % alignment == 0) return;
  warp.fail(FaultKind::misaligned, lane,
            fmt::format("a bulk copy's {} is {} past a multiple of {}", what, value % alignment,
                        alignment));
}

BulkShape shape_of_range(Warp& warp, int lane, const BulkCopy& copy) {
  const uint32_t size = warp.row(copy.size)[lane];
  require_aligned(warp, lane, "size", size, 16);
  return {.rows = {{address_in(warp, lane, copy.global), size, {0, size}}}};
}

TensorMap read_tensor_map(Warp& warp, int lane, const BulkCopy& copy) {
  const uint64_t address = address_in(warp, lane, copy.global);
  if (space_of(address) == Space::local || space_of(address) == Space::shared) {
    warp.fail(
        FaultKind::illegal_operand, lane,
        "a tensor map must be a __grid_constant__ parameter, or in constant or global memory");
  }
  require_aligned(warp, lane, "tensor map", address, 64);
  TensorMap map;
  read_generic(warp, lane, address, &map, sizeof map);
  if (map.mark != TensorMap::valid_mark || map.rank != copy.coordinates.size()) {
    warp.fail(FaultKind::illegal_operand, lane,
              fmt::format("no tensor map of rank {} is at this address", copy.coordinates.size()));
  }
  return map;
}

BulkShape shape_of_box(Warp& warp, int lane, const BulkCopy& copy) {
  const TensorMap map = read_tensor_map(warp, lane, copy);
  std::array<int64_t, TensorMap::max_rank> corner{};
  uint64_t rows = 1;
  for (uint32_t axis = 0; axis < map.rank; ++axis) {
    corner[axis] = int32_t(warp.row(copy.coordinates[axis])[lane]);
    if (!copy.loads && corner[axis] < 0) {
      warp.fail(FaultKind::illegal_operand, lane, "a stored box starts at a negative coordinate");
    }
    if (axis > 0) rows *= map.box[axis];
  }
  const auto bytes_before = [&](int64_t column) {
    return std::clamp<int64_t>(column - corner[0], 0, map.box[0]) * map.strides[0];
  };
  const Extent columns = {bytes_before(0), bytes_before(int64_t(map.extents[0])) - bytes_before(0)};

  BulkShape shape{.swizzle_bytes = map.swizzle_bytes, .shared_alignment = 128};
  for (uint64_t index = 0; index < rows; ++index) {
    BulkRow row{map.address + corner[0] * map.strides[0], uint32_t(map.box[0] * map.strides[0]),
                columns};
    for (uint64_t axis = 1, rest = index; axis < map.rank; rest /= map.box[axis++]) {
      const uint64_t coordinate = corner[axis] + rest % map.box[axis];
      row.global += coordinate * map.strides[axis];
      if (coordinate >= map.extents[axis]) row.inside = {};
    }
    shape.rows.push_back(row);
  }
  return shape;
}

/// The host's view of the bytes of `row` that are inside. Counts their sectors.
std::byte* locate_row(Warp& warp, int lane, const BulkRow& row, bool loads) {
  require_aligned(warp, lane, "global address", row.global, 16);
  if (row.inside.size == 0) return nullptr;
  Launch& launch = warp.block().launch();
  const uint64_t first = row.global + row.inside.offset, size = row.inside.size;
  Allocation* allocation = launch.memory.find(first, size);
  if (allocation == nullptr) {
    warp.fail(FaultKind::out_of_bounds, lane,
              fmt::format("bulk {} of {} bytes at {}", loads ? "read" : "write", size,
                          launch.memory.explain(first)));
  }
  (loads ? launch.counters.sectors_read : launch.counters.sectors_written) +=
      (first + size - 1) / 32 - first / 32 + 1;
  return allocation->range(first, size);
}

void move_rows(Warp& warp, int lane, const BulkCopy& copy, const BulkShape& shape,
               RaceChecker::Completion completion) {
  constexpr uint32_t line_bytes = AsyncAccess::line_bytes;
  uint32_t shared = address_in(warp, lane, copy.shared);
  require_aligned(warp, lane, "shared address", shared, shape.shared_alignment);
  AsyncAccess access({&warp, 1}, lane, completion);
  for (const BulkRow& row : shape.rows) {
    std::byte* global = locate_row(warp, lane, row, copy.loads);
    // The row and the tensor are both aligned to 16 bytes, so `inside` never starts within a line.
    for (uint64_t at = 0; at < row.size; at += line_bytes, shared += line_bytes) {
      const uint64_t into = at - row.inside.offset;
      const size_t inside =
          into < row.inside.size ? std::min<size_t>(row.inside.size - into, line_bytes) : 0;
      const uint32_t offset = swizzled(shared, shape.swizzle_bytes);
      if (copy.loads) {
        std::byte* line = access.write(offset);
        std::memset(line, 0, line_bytes);
        if (inside > 0) std::memcpy(line, global + into, inside);
      } else if (inside > 0) {
        std::memcpy(global + into, access.read(offset), inside);
      }
    }
  }
}

void issue_bulk_copies(Warp& warp, const BulkCopy& copy) {
  Block& block = warp.block();
  PerLane<Mbarrier*> barriers{};
  if (copy.loads) barriers = block.mbarriers().find(warp, Space::shared, copy.mbarrier);
  for (const int lane : Lanes(warp.active())) {
    const BulkShape shape = copy.coordinates.empty() ? shape_of_range(warp, lane, copy)
                                                     : shape_of_box(warp, lane, copy);
    RaceChecker::Completion completion = 0;
    if (copy.loads) {
      completion = barriers[lane]->receive_copy(warp, lane, shape.rows.size() * shape.rows[0].size);
    } else {
      completion = block.races().new_completion();
      auto& pending = warp.state<BulkStores>();
      pending.stores.push_back({lane, pending.committed_groups[lane], completion});
    }
    block.require_before_end(completion, {warp.thread(lane), warp.pc()});
    move_rows(warp, lane, copy, shape, completion);
  }
}

BulkCopy take_bulk_direction(Decoder& decoder) {
  const Space to = decoder.take_space(), from = decoder.take_space();
  const bool loads = to == Space::shared && from == Space::global;
  if (!loads && (to != Space::global || from != Space::shared)) {
    decoder.refuse("only copies between .global and .shared are supported");
  }
  decoder.take_one({loads ? "mbarrier::complete_tx::bytes" : "bulk_group"});
  const size_t operands = take_cache_hints(decoder);
  BulkCopy copy{.loads = loads, .shared = decoder.memory(loads ? 0 : 1, Space::shared).address};
  if (loads) copy.mbarrier = decoder.memory(operands - 1, Space::shared).address;
  return copy;
}

Execute decode_bulk_range(Decoder& decoder) {
  BulkCopy copy = take_bulk_direction(decoder);
  copy.global = decoder.memory(copy.loads ? 1 : 0, Space::global).address;
  copy.size = decoder.source(2, Type::u32);
  return [copy](Warp& warp) { issue_bulk_copies(warp, copy); };
}

Execute decode_bulk_tensor(Decoder& decoder) {
  BulkCopy copy = take_bulk_direction(decoder);
  decoder.take("tile");
  const size_t rank = 1 + decoder.take_one({"1d", "2d", "3d", "4d", "5d"});
  const Operand& box = decoder.operand(copy.loads ? 1 : 0);
  if (box.items.size() != 2 || box.items[1].items.size() != rank) {
    decoder.refuse(fmt::format("it needs a tensor map and {} coordinates", rank));
  }
  Operand map = box.items[0];
  copy.global.offset = std::exchange(map.offset, 0);
  copy.global.base = decoder.source(map, Type::b64);
  for (const Operand& coordinate : box.items[1].items) {
    copy.coordinates.push_back(decoder.source(coordinate, Type::s32));
  }
  return [copy](Warp& warp) { issue_bulk_copies(warp, copy); };
}

Execute decode_bulk_commit(Decoder&) {
  return [](Warp& warp) {
    for (const int lane : Lanes(warp.active())) ++warp.state<BulkStores>().committed_groups[lane];
  };
}

Execute decode_bulk_wait(Decoder& decoder) {
  decoder.take("read");
  return [groups_left = decoder.integer(0)](Warp& warp) {
    auto& pending = warp.state<BulkStores>();
    std::erase_if(pending.stores, [&](const BulkStores::Store& store) {
      const bool due = has_lane(warp.active(), store.lane) &&
                       pending.committed_groups[store.lane] - store.group > groups_left;
      if (due) warp.block().races().learn(warp.index(), store.completion);
      return due;
    });
  };
}

}  // namespace

Family bulk_copy_family() {
  return {
      {"cp.async.bulk", decode_bulk_range},
      {"cp.async.bulk.tensor", decode_bulk_tensor},
      {"cp.async.bulk.commit_group", decode_bulk_commit},
      {"cp.async.bulk.wait_group", decode_bulk_wait},
  };
}

}  // namespace attnlab::emulator
