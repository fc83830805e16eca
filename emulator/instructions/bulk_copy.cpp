// TMA: `cp.async.bulk` and `cp.reduce.async.bulk`, of a range or of a tensor's box.
#include <fmt/format.h>

#include <cstring>

#include "emulator/instructions/bulk_shape.h"
#include "emulator/instructions/family.h"
#include "emulator/instructions/update.h"
#include "emulator/machine/access.h"
#include "emulator/machine/async_access.h"
#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

constexpr uint32_t bulk_line = AsyncAccess::line_bytes;

struct BulkCopy {
  enum Route { load, store, within_cluster } route;
  Address shared, mbarrier;
  /// In global memory, or the source of a copy within the cluster.
  BulkOperand other;
  /// Of a multicast: a bit for each block that gets the data.
  std::optional<Register> receivers;
  /// Of a reduction. A tensor's type is in its map.
  std::optional<Update> update;
  Type type = Type::b8;
};

/// A warp's stores that have not been waited for.
struct BulkStores {
  struct Store {
    int lane;
    uint32_t group;
    Completion completion;
  };
  PerLane<uint32_t> committed_groups{};
  std::vector<Store> stores;
};

/// Calls move(range, at, size, address) for each line of the rows. `size` of its bytes are inside
/// the tensor, at `at` in `range`, and `address` is its place in shared memory.
template <class Move>
void for_each_line(Warp& warp, int lane, const BulkCopy& copy, const BulkShape& shape, Move move) {
  uint32_t shared = address_in(warp, lane, copy.shared);
  require_aligned(warp, lane, "shared address", shared, shape.shared_alignment);
  for (const BulkRow& row : shape.rows) {
    require_aligned(warp, lane, "global address", row.global, bulk_line);
    std::optional<GlobalRange> range;
    if (row.inside.size > 0) {
      range.emplace(warp, lane, row.global + row.inside.offset, row.inside.size,
                    copy.route == BulkCopy::store);
    }
    // The row and the tensor are both aligned to 16 bytes, so `inside` never starts within a line.
    for (uint64_t at = 0; at < row.size; at += bulk_line, shared += bulk_line) {
      const uint64_t into = at - row.inside.offset;
      const auto size = uint32_t(
          into < row.inside.size ? std::min<uint64_t>(row.inside.size - into, bulk_line) : 0);
      move(size > 0 ? &range.value() : nullptr, into, size, swizzled(shared, shape.swizzle_bytes));
    }
  }
}

AsyncAccess announce(Warp& warp, int lane, uint32_t mbarrier, uint64_t bytes) {
  const Completion completion =
      warp.cluster().mbarriers().find(warp, lane, mbarrier).receive_copy(warp, lane, bytes);
  warp.cluster().require_before_end(completion, {warp.thread(lane), warp.pc()});
  return {{&warp, 1}, lane, completion};
}

void load_rows(Warp& warp, int lane, const BulkCopy& copy, const BulkShape& shape) {
  const auto place_in = [&](int rank, uint32_t address) {
    return copy.receivers ? SharedMemory::in_block(address, rank) : address;
  };
  const uint32_t ranks = copy.receivers ? warp.row(*copy.receivers)[lane] & 0xFFFF : 1;
  if (ranks >> warp.cluster().blocks().size() != 0)
    warp.fail(FaultKind::illegal_operand, lane, "a multicast names a block outside the cluster");
  std::vector<std::pair<int, AsyncAccess>> receivers;
  for (const int rank : Lanes(ranks)) {
    const uint32_t mbarrier = place_in(rank, address_in(warp, lane, copy.mbarrier));
    receivers.emplace_back(rank, announce(warp, lane, mbarrier, shape.bytes()));
  }
  const auto load = [&](GlobalRange* range, uint64_t at, uint32_t size, uint32_t address) {
    std::array<std::byte, bulk_line> line{};
    if (range != nullptr) std::copy_n(range->read(at, size, Manner::plain), size, line.begin());
    for (auto& [rank, access] : receivers)
      std::memcpy(access.write(place_in(rank, address)), &line, bulk_line);
  };
  for_each_line(warp, lane, copy, shape, load);
}

void store_rows(Warp& warp, int lane, const BulkCopy& copy, const BulkShape& shape) {
  const Type type = shape.element.value_or(copy.type);
  if (copy.update) {
    warp.cluster().require_order();
    if (!types_for(*copy.update).has(type))
      warp.fail(FaultKind::illegal_operand, lane, "this reduction does not take the tensor's type");
  }
  const Completion completion = warp.cluster().ordering().new_completion();
  auto& pending = warp.state<BulkStores>();
  pending.stores.push_back({lane, pending.committed_groups[lane], completion});
  warp.cluster().require_before_end(completion, {warp.thread(lane), warp.pc()});
  AsyncAccess access({&warp, 1}, lane, completion);
  const auto store = [&](GlobalRange* range, uint64_t at, uint32_t size, uint32_t address) {
    if (range == nullptr) return;
    const std::byte* given = access.read(address);
    if (!copy.update) return range->write(at, given, size, Manner::plain);
    const std::byte* before = range->read(at, size, Manner::strong);
    std::array<std::byte, bulk_line> after;
    for (uint32_t step = byte_size(type), offset = 0; offset < size; offset += step) {
      uint64_t old = 0, operand = 0;
      std::memcpy(&old, before + offset, step);
      std::memcpy(&operand, given + offset, step);
      const uint64_t value = updated(*copy.update, type, old, operand, 0, false);
      std::memcpy(&after[offset], &value, step);
    }
    range->write(at, &after, size, Manner::strong);
  };
  for_each_line(warp, lane, copy, shape, store);
}

void copy_within_cluster(Warp& warp, int lane, const BulkCopy& copy, const BulkRow& source) {
  const uint32_t target = address_in(warp, lane, copy.shared);
  require_aligned(warp, lane, "shared address", target | source.global, bulk_line);
  AsyncAccess access = announce(warp, lane, address_in(warp, lane, copy.mbarrier), source.size);
  for (uint32_t at = 0; at < source.size; at += bulk_line)
    std::memmove(access.write(target + at), access.read(source.global + at), bulk_line);
}

void issue_bulk_copies(Warp& warp, const BulkCopy& copy) {
  for (const int lane : Lanes(warp.active())) {
    const BulkShape shape = shape_of(warp, lane, copy.other, copy.route != BulkCopy::store);
    if (copy.route == BulkCopy::load) load_rows(warp, lane, copy, shape);
    if (copy.route == BulkCopy::store) store_rows(warp, lane, copy, shape);
    if (copy.route == BulkCopy::within_cluster)
      copy_within_cluster(warp, lane, copy, shape.rows[0]);
  }
}

BulkOperand take_box(Decoder& decoder, size_t index) {
  decoder.take("tile");
  const size_t rank = 1 + decoder.take_one({"1d", "2d", "3d", "4d", "5d"});
  const Operand& box = decoder.operand(index);
  if (box.items.size() != 2 || box.items[1].items.size() != rank)
    decoder.refuse(fmt::format("it needs a tensor map and {} coordinates", rank));
  Operand map = box.items[0];
  const int64_t offset = std::exchange(map.offset, 0);
  BulkOperand operand{.address = {decoder.source(map, Type::b64), offset}};
  for (const Operand& coordinate : box.items[1].items)
    operand.coordinates.push_back(decoder.source(coordinate, Type::s32));
  return operand;
}

template <bool of_tensor, bool reduces>
Execute decode_bulk_copy(Decoder& decoder) {
  const Space to = decoder.take_space(), from = decoder.take_space();
  const bool stores = to == Space::global && from == Space::shared;
  const bool is_near = to == Space::shared && from == Space::shared && !of_tensor;
  if (!stores && (reduces || (!is_near && (to != Space::shared || from != Space::global))))
    decoder.refuse("these state spaces are not supported");
  decoder.take_one({stores ? "bulk_group" : "mbarrier::complete_tx::bytes"});
  take_cache_hints(decoder);
  BulkCopy copy{.route = stores    ? BulkCopy::store
                         : is_near ? BulkCopy::within_cluster
                                   : BulkCopy::load,
                .shared = decoder.memory(stores ? 1 : 0, Space::shared).address};
  const size_t other = stores ? 0 : 1, mbarrier = of_tensor ? 2 : 3;
  copy.other = of_tensor ? take_box(decoder, other)
                         : BulkOperand{decoder.memory(other, Space::global).address,
                                       decoder.source(2, Type::u32)};
  if (!stores) copy.mbarrier = decoder.memory(mbarrier, Space::shared).address;
  if (copy.route == BulkCopy::load && decoder.take("multicast::cluster"))
    copy.receivers = decoder.source(mbarrier + 1, Type::b16);
  if (reduces) {
    const Update update = take_update(decoder);
    copy.update = update;
    decoder.take("noftz");
    if (!of_tensor) copy.type = decoder.take_type(types_for(update));
  }
  return [copy](Warp& warp) { issue_bulk_copies(warp, copy); };
}

/// A prefetch of an invalid address is no fault.
template <bool of_tensor>
Execute decode_bulk_prefetch(Decoder& decoder) {
  decoder.take_all({"L2", "global"});
  take_cache_hints(decoder);
  if (of_tensor) {
    take_box(decoder, 0);
  } else {
    decoder.memory(0, Space::global);
    decoder.source(1, Type::u32);
  }
  return [](Warp&) {};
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
      if (due) warp.cluster().ordering().learn(warp.id(), store.completion);
      return due;
    });
  };
}

}  // namespace

Family bulk_copy_family() {
  return {
      {"cp.async.bulk", decode_bulk_copy<false, false>},
      {"cp.async.bulk.tensor", decode_bulk_copy<true, false>},
      {"cp.reduce.async.bulk", decode_bulk_copy<false, true>},
      {"cp.reduce.async.bulk.tensor", decode_bulk_copy<true, true>},
      {"cp.async.bulk.prefetch", decode_bulk_prefetch<false>},
      {"cp.async.bulk.prefetch.tensor", decode_bulk_prefetch<true>},
      {"cp.async.bulk.commit_group", decode_bulk_commit},
      {"cp.async.bulk.wait_group", decode_bulk_wait},
  };
}

}  // namespace attnlab::emulator
