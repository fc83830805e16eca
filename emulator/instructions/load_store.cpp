// Loads and stores of scalars and vectors, in every state space.
#include <cstring>

#include "emulator/instructions/family.h"
#include "emulator/instructions/memory_modifiers.h"
#include "emulator/machine/access.h"

namespace attnlab::emulator {
namespace {

struct Transfer {
  Access access;
  Ordering ordering;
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
          .type = type,
          .elements = stores ? decoder.sources(1, type, elements, Decoder::at_least)
                             : decoder.destinations(0, type, elements, Decoder::at_least)};
}

template <class Element>
void load_elements(Warp& warp, const Transfer& transfer) {
  Locations from(warp, transfer.access, warp.active());
  for (const int lane : Lanes(warp.active())) {
    const std::byte* bytes = from.read(lane);
    for (const Register place : transfer.elements) {
      Element element;
      std::memcpy(&element, bytes, sizeof element);
      warp.set(place, lane, uint64_t(element));
      bytes += sizeof element;
    }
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

}  // namespace

Family load_store_family() {
  return {
      {"ld", decode_transfer<false>},
      {"ldu", decode_transfer<false>},
      {"st", decode_transfer<true>},
      {"prefetch", decode_prefetch},
  };
}

}  // namespace attnlab::emulator
