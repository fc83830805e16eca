// Moves between registers, and addresses between state spaces.
#include <fmt/format.h>

#include "emulator/instructions/lanewise.h"
#include "emulator/machine/access.h"
#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

/// Operand 1, which may be `variable+offset`, plus `addend`.
Execute move_with_offset(Decoder& decoder, Type type, uint64_t addend) {
  Operand source = decoder.operand(1);
  addend += std::exchange(source.offset, 0);
  const Register from = decoder.source(source, type), to = decoder.destination(0, type);
  const auto add = []<class T>(T) { return each_lane([](T a, T b) { return a + b; }); };
  return apply(for_word(type, add), to, {from, decoder.constant(addend, to.wide)});
}

Type part_type(Decoder& decoder, Type whole, size_t parts) {
  if (parts != 2 && parts != 4) decoder.refuse("a vector has 2 or 4 elements");
  const size_t bits = bit_width(whole) / parts;
  return bits == 32 ? Type::b32 : (bits == 16 ? Type::b16 : Type::b8);
}

Execute decode_pack(Decoder& decoder, Type type) {
  const size_t count = decoder.operand(1).items.size();
  const Type part = part_type(decoder, type, count);
  const std::vector<Register> parts = decoder.sources(1, part, count);
  const Register whole = decoder.destination(0, type);
  if (type == Type::b16 && count == 2) {
    return apply(each_lane([](uint32_t a, uint32_t b) { return (a & 0xFF) | b << 8; }), whole,
                 parts);
  }
  const RowKernel pack = for_word(type, [count]<class T>(T) {
    constexpr int half = 4 * sizeof(T), quarter = half / 2;
    if (count == 2)
      return each_lane(
          [](uint32_t a, uint32_t b) { return (T{a} << half >> half) | T{b} << half; });
    return each_lane([](uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
      constexpr T kept = (T{1} << quarter) - 1;
      return (a & kept) | (b & kept) << quarter | (c & kept) << half | T{d} << (half + quarter);
    });
  });
  return apply(pack, whole, parts);
}

Execute decode_unpack(Decoder& decoder, Type type) {
  const size_t count = decoder.operand(0).items.size();
  const Type part = part_type(decoder, type, count);
  const Register whole = decoder.source(1, type);
  const RowKernel shift = for_word(type, []<class T>(T) {
    return each_lane([](T a, uint32_t by) { return uint32_t(a >> by); });
  });
  Execute execute;
  uint32_t position = 0;
  for (const Register place : decoder.destinations(0, part, count)) {
    Execute next = apply(shift, place, {whole, decoder.constant(position)});
    execute = execute ? in_sequence(std::move(execute), std::move(next)) : std::move(next);
    position += bit_width(part);
  }
  return execute;
}

Execute decode_move(Decoder& decoder) {
  const Type type = decoder.take_type(scalar_types | TypeSet{Type::pred});
  decoder.register_use().is_move = true;
  if (decoder.operand(0).kind == Operand::Kind::list) return decode_unpack(decoder, type);
  const Operand& source = decoder.operand(1);
  if (source.kind == Operand::Kind::list) return decode_pack(decoder, type);
  if (source.name == "%clock" || source.name == "%clock64" || source.name == "%globaltimer") {
    // Time is the number of instructions so far, which is repeatable and lets a timed wait end.
    return [to = decoder.destination(0, type)](Warp& warp) {
      for (const int lane : Lanes(warp.active()))
        warp.set(to, lane, warp.block().watchdog.instructions());
    };
  }
  return move_with_offset(decoder, type, 0);
}

/// Each active lane gets compute(warp, lane, its address in shared memory, what made that generic).
template <class Compute>
Execute on_shared_address(Decoder& decoder, Type result_type, Type type, Compute compute) {
  const uint64_t base = decoder.take_space() == Space::generic ? generic_base(Space::shared) : 0;
  Operand source = decoder.operand(1);
  const uint64_t offset = std::exchange(source.offset, 0);
  return [=, from = decoder.source(source, type),
          to = decoder.destination(0, result_type)](Warp& warp) {
    for (const int lane : Lanes(warp.active()))
      warp.set(to, lane, compute(warp, lane, uint32_t(warp.get(from, lane) + offset), base));
  };
}

Execute decode_map_address(Decoder& decoder) {
  const Type type = decoder.take_type({Type::u32, Type::u64});
  const auto map = [ranks = decoder.source(2, Type::u32)](Warp& warp, int lane, uint32_t address,
                                                          uint64_t base) {
    const uint32_t rank = warp.row(ranks)[lane];
    if (rank >= warp.launch().cluster.volume()) {
      warp.fail(FaultKind::illegal_operand, lane,
                fmt::format("mapa names block {}, but the cluster has {}", rank,
                            warp.launch().cluster.volume()));
    }
    const uint32_t own = address % (1 << SharedMemory::block_shift);
    return base + (rank == warp.block().rank ? own : SharedMemory::in_block(own, rank));
  };
  return on_shared_address(decoder, type, type, map);
}

Execute decode_block_of_address(Decoder& decoder) {
  const auto rank_of = [](Warp& warp, int, uint32_t address, uint64_t) {
    const uint32_t named = address >> SharedMemory::block_shift;
    return named == 0 ? warp.block().rank : named - 1;
  };
  return on_shared_address(decoder, Type::u32, decoder.take_type({Type::u32, Type::u64}), rank_of);
}

Space take_named_space(Decoder& decoder) {
  const Space space = decoder.take_space();
  if (space == Space::generic) decoder.refuse("its state space is missing or unsupported");
  return space;
}

Execute decode_convert_address(Decoder& decoder) {
  const uint64_t base = generic_base(take_named_space(decoder));
  return move_with_offset(decoder, decoder.take_type({Type::u64}),
                          decoder.take("to") ? 0 - base : base);
}

Execute decode_is_space(Decoder& decoder) {
  const Space space = take_named_space(decoder);
  if (space == Space::constant) decoder.refuse("constant addresses look like global ones here");
  const auto test = [](uint64_t address, uint32_t wanted) {
    return space_of(address) == Space(wanted);
  };
  return apply(each_lane(test), decoder, {decoder.constant(uint32_t(space))});
}

}  // namespace

Family move_family() {
  return {{"mov", decode_move},
          {"cvta", decode_convert_address},
          {"isspacep", decode_is_space},
          {"mapa", decode_map_address},
          {"getctarank", decode_block_of_address}};
}

}  // namespace attnlab::emulator
