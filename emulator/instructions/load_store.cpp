// Loads and stores of scalars and vectors, in every state space.
#include <algorithm>
#include <cstring>

#include "emulator/instructions/family.h"
#include "emulator/machine/access.h"
#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

struct Transfer {
  Access access;
  Semantics semantics;
  bool named_parameter;
  Type type;
  std::vector<Register> elements;
};

Transfer take_transfer(Decoder& decoder, bool stores) {
  take_cache_hints(decoder);
  const Semantics semantics = take_semantics(decoder);

  const size_t elements = 1 << (decoder.take_any({"v2", "v4"}).value_or(-1) + 1);
  const Type type = decoder.take_type(scalar_types | byte_types);
  const MemoryOperand memory = decoder.memory(stores ? 0 : 1, decoder.take_space());
  const uint32_t size = elements * byte_size(type);
  if (size > 16) decoder.refuse("a vector has at most 16 bytes");
  return {.access = {.space = memory.space,
                     .address = memory.address,
                     .size = size,
                     .reads = !stores,
                     .writes = stores,
                     .manner = semantics.strong ? Manner::strong : Manner::plain},
          .semantics = semantics,
          .named_parameter = memory.space == Space::parameter && memory.named,
          .type = type,
          .elements = stores ? decoder.sources(1, type, elements, Decoder::at_least)
                             : decoder.destinations(0, type, elements, Decoder::at_least)};
}

template <class Element, class Word>
void load_row(Word* __restrict row, const Locations& from, LaneMask lanes, size_t offset,
              bool has_sign) {
  const Word sign = Word(uint64_t{has_sign} << (8 * sizeof(Element) - 1));
  for (const int lane : Lanes(lanes)) {
    Element element;
    std::memcpy(&element, from.read(lane) + offset, sizeof element);
    row[lane] = (Word(element) ^ sign) - sign;
  }
}

template <class Element>
void load_elements(Warp& warp, const Transfer& transfer) {
  // A named parameter is the same in every lane, so read it once: short kernels do little else.
  const bool uniform = transfer.named_parameter && warp.active() == all_lanes;
  const LaneMask lanes = uniform ? 1 : warp.active();
  const Locations from(warp, transfer.access, lanes);
  size_t offset = 0;
  const auto load = [&](auto* row) {
    load_row<Element>(row, from, lanes, offset, is_signed(transfer.type));
    if (uniform) std::fill_n(row, warp_size, row[0]);
  };
  for (const Register place : transfer.elements) {
    place.wide ? load(warp.row<uint64_t>(place)) : load(warp.row(place));
    offset += sizeof(Element);
  }
  transfer.semantics.after_read(warp);
}

template <class Element>
void store_elements(Warp& warp, const Transfer& transfer) {
  transfer.semantics.before_write(warp);
  Locations to(warp, transfer.access, warp.active());
  Element values[warp_size * 16 / sizeof(Element)];
  const size_t count = transfer.elements.size();
  const auto spread = [&](const auto* row, size_t index) {
    for (int lane = 0; lane < warp_size; ++lane) values[lane * count + index] = Element(row[lane]);
  };
  for (size_t index = 0; index < count; ++index) {
    const Register place = transfer.elements[index];
    place.wide ? spread(warp.row<uint64_t>(place), index) : spread(warp.row(place), index);
  }
  to.write_lanes(warp.active(), values);
}

template <bool stores, class... Elements>
constexpr std::array transfer_functions{
    (stores ? store_elements<Elements> : load_elements<Elements>)...};

template <bool stores>
Execute execute_transfer(const Transfer& transfer) {
  const int size_class = std::countr_zero(byte_size(transfer.type));
  const auto run = transfer_functions<stores, uint8_t, uint16_t, uint32_t, uint64_t>[size_class];
  return [run, transfer](Warp& warp) { run(warp, transfer); };
}

template <bool stores>
Execute decode_transfer(Decoder& decoder) {
  if (!stores) decoder.take("nc");
  return execute_transfer<stores>(take_transfer(decoder, stores));
}

/// A store into a block of the cluster, which counts its bytes at an mbarrier there.
Execute decode_async_store(Decoder& decoder) {
  decoder.take_one({"mbarrier::complete_tx::bytes"});
  const Address barrier = decoder.memory(2, Space::shared).address;
  const Transfer transfer = take_transfer(decoder, true);
  return in_sequence(execute_transfer<true>(transfer), [=](Warp& warp) {
    const PerLane<Mbarrier*> barriers =
        warp.cluster().mbarriers().find(warp, transfer.access.space, barrier);
    for (const int lane : Lanes(warp.active())) {
      barriers[lane]->release(warp);
      barriers[lane]->expect_bytes(warp, lane, -int64_t{transfer.access.size});
    }
  });
}

/// A prefetch of an invalid address is no fault.
Execute decode_prefetch(Decoder& decoder) {
  decoder.take_one({"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"});
  decoder.memory(0, decoder.take_space());
  return [](Warp&) {};
}

/// No cache is modelled, so every cache policy is 0.
Execute decode_create_policy(Decoder& decoder) {
  decoder.take_one({"fractional"});
  decoder.take_one(
      {"L2::evict_last", "L2::evict_normal", "L2::evict_first", "L2::evict_unchanged"});
  decoder.take_any({"L2::evict_first", "L2::evict_unchanged"});
  if (decoder.operand_count() > 1) decoder.source(1, Type::f32);
  return [policy = decoder.destination(0, decoder.take_type({Type::b64}))](Warp& warp) {
    for (const int lane : Lanes(warp.active())) warp.set(policy, lane, 0);
  };
}

}  // namespace

Family load_store_family() {
  return {
      {"ld", decode_transfer<false>},         {"ldu", decode_transfer<false>},
      {"st", decode_transfer<true>},          {"prefetch", decode_prefetch},
      {"createpolicy", decode_create_policy}, {"st.async", decode_async_store},
  };
}

}  // namespace attnlab::emulator
