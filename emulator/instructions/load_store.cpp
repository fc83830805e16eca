// Loads and stores of scalars and vectors, in every state space.
#include <algorithm>
#include <cstring>

#include "emulator/instructions/family.h"
#include "emulator/instructions/memory_modifiers.h"
#include "emulator/machine/access.h"

namespace attnlab::emulator {
namespace {

struct Transfer {
  Access access;
  Ordering ordering;
  bool named_parameter;
  Type type;
  std::vector<Register> elements;
};

Transfer take_transfer(Decoder& decoder, bool stores) {
  take_cache_hints(decoder);
  const Ordering ordering = take_ordering(decoder);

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
                     .manner = ordering.strong ? RaceChecker::strong : RaceChecker::plain},
          .ordering = ordering,
          .named_parameter = memory.space == Space::parameter && memory.named,
          .type = type,
          .elements = stores ? decoder.sources(1, type, elements, Decoder::at_least)
                             : decoder.destinations(0, type, elements, Decoder::at_least)};
}

template <class Element, class Word>
void load_element(const Locations& from, LaneMask lanes, size_t offset, Word* __restrict row) {
  for (const int lane : Lanes(lanes)) {
    Element element;
    std::memcpy(&element, from.read(lane) + offset, sizeof element);
    row[lane] = Word(element);
  }
}

template <class Element, class Word>
void load_register(Warp& warp, const Locations& from, size_t offset, Register place, bool uniform) {
  Word* row = warp.row<Word>(place);
  load_element<Element>(from, uniform ? 1 : warp.active(), offset, row);
  if (uniform) std::fill_n(row, warp_size, Word{row[0]});
}

template <class Element>
void load_elements(Warp& warp, const Transfer& transfer) {
  // A short kernel does little else than read its parameters, which is the same in every lane.
  const bool uniform = transfer.named_parameter && warp.active() == all_lanes;
  const Locations from(warp, transfer.access, uniform ? 1 : warp.active());
  size_t offset = 0;
  for (const Register place : transfer.elements) {
    const auto load =
        place.wide ? load_register<Element, uint64_t> : load_register<Element, uint32_t>;
    load(warp, from, offset, place, uniform);
    offset += sizeof(Element);
  }
  transfer.ordering.after_read(warp);
}

template <class Element>
void store_elements(Warp& warp, const Transfer& transfer) {
  transfer.ordering.before_write(warp);
  Locations to(warp, transfer.access, warp.active());
  for (const int lane : Lanes(warp.active())) {
    Element vector[16 / sizeof(Element)];
    Element* next = vector;
    for (const Register place : transfer.elements) *next++ = Element(warp.get(place, lane));
    to.write(lane, vector);
  }
}

template <class Element>
auto transfer_function(bool stores) {
  return stores ? store_elements<std::make_unsigned_t<Element>> : load_elements<Element>;
}

template <bool stores>
Execute decode_transfer(Decoder& decoder) {
  if (!stores) decoder.take("nc");
  const Transfer transfer = take_transfer(decoder, stores);
  const auto run = [&] {
    const bool has_sign = is_signed(transfer.type);
    switch (byte_size(transfer.type)) {
      case 1:
        return has_sign ? transfer_function<int8_t>(stores) : transfer_function<uint8_t>(stores);
      case 2:
        return has_sign ? transfer_function<int16_t>(stores) : transfer_function<uint16_t>(stores);
      case 4:
        return has_sign ? transfer_function<int32_t>(stores) : transfer_function<uint32_t>(stores);
      default:
        return transfer_function<uint64_t>(stores);
    }
  }();
  return [run, transfer](Warp& warp) { run(warp, transfer); };
}

/// A prefetch of an invalid address is no fault.
Execute decode_prefetch(Decoder& decoder) {
  decoder.take_one({"L1", "L2", "L2::evict_last", "L2::evict_normal"});
  decoder.memory(0, decoder.take_space());
  return [](Warp&) {};
}

/// Policies change nothing here, so any value will do for one.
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
      {"createpolicy", decode_create_policy},
  };
}

}  // namespace attnlab::emulator
