// `atom`, `red` and fences. Lanes take their turns in rising order.
#include <cstring>

#include "emulator/instructions/family.h"
#include "emulator/instructions/update.h"
#include "emulator/machine/access.h"
#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

struct Atomic {
  Access access;
  Semantics semantics;
  Update update;
  Type type;
  /// One for each element of a vector. `results` is empty for `red`.
  std::vector<Register> operands, results;
  Register swapped_in;
};

void update_atomically(Warp& warp, const Atomic& atomic) {
  atomic.semantics.before_write(warp);
  Locations cells(warp, atomic.access, warp.active());
  const uint32_t size = byte_size(atomic.type);
  for (const int lane : Lanes(warp.active())) {
    std::array<std::byte, 16> vector;
    std::array<uint64_t, 8> old{};
    for (size_t index = 0; index < atomic.operands.size(); ++index) {
      std::memcpy(&old[index], cells.read(lane) + index * size, size);
      const uint64_t value =
          updated(atomic.update, atomic.type, old[index], warp.get(atomic.operands[index], lane),
                  warp.get(atomic.swapped_in, lane), cells.is_shared(lane));
      std::memcpy(&vector[index * size], &value, size);
    }
    cells.write(lane, vector.data());
    for (size_t index = 0; index < atomic.results.size(); ++index)
      warp.set(atomic.results[index], lane, old[index]);
  }
  if (!atomic.access.is_blind) atomic.semantics.after_read(warp);
}

template <bool returns_old>
Execute decode_atomic(Decoder& decoder) {
  take_cache_hints(decoder);
  Atomic atomic{.semantics = take_semantics(decoder), .update = take_update(decoder)};
  atomic.semantics.strong = true;
  const Type type = atomic.type = decoder.take_type(types_for(atomic.update));
  if (half_types.has(type)) decoder.take_one({"noftz"});
  const size_t count = 1 << (decoder.take_any({"v2", "v4", "v8"}).value_or(-1) + 1);
  if (count * byte_size(type) > 16) decoder.refuse("a vector has at most 16 bytes");

  const size_t first = returns_old ? 1 : 0;
  const MemoryOperand memory = decoder.memory(first, decoder.take_space());
  atomic.access = {.space = memory.space,
                   .address = memory.address,
                   .size = uint32_t(count * byte_size(type)),
                   .reads = true,
                   .writes = true,
                   .manner = Manner::strong,
                   .is_blind = !returns_old || decoder.is_never_read(0)};
  atomic.operands = decoder.sources(first + 1, type, count);
  atomic.swapped_in =
      atomic.update == Update::swap_if_equal ? decoder.source(first + 2, type) : atomic.operands[0];
  if (returns_old) atomic.results = decoder.destinations(0, type, count);
  return [atomic](Warp& warp) { update_atomically(warp, atomic); };
}

Execute decode_fence(Decoder& decoder) {
  decoder.take_any(
      {"mbarrier_init", "sync_restrict::shared::cta", "sync_restrict::shared::cluster"});
  decoder.take_any({"sc", "acq_rel", "acquire", "release"});
  return [reaches_far = take_scope(decoder)](Warp& warp) { fence(warp, reaches_far); };
}

/// In global memory a bulk copy counts as an ordinary access, which needs no such fence.
Execute decode_proxy_fence(Decoder& decoder) {
  if (decoder.take_space() == Space::global) return [](Warp&) {};
  return [](Warp& warp) { warp.cluster().ordering().fence_proxy(warp.id()); };
}

}  // namespace

Family atomic_family() {
  return {
      {"atom", decode_atomic<true>}, {"red", decode_atomic<false>},
      {"fence", decode_fence},       {"fence.proxy.async", decode_proxy_fence},
      {"membar", decode_fence},
  };
}

}  // namespace attnlab::emulator
