// Shuffles, votes, matches and reductions among the lanes of a member mask.
#include <fmt/core.h>

#include <algorithm>

#include "emulator/instructions/family.h"
#include "emulator/machine/block.h"

namespace attnlab::emulator {
namespace {

/// Each active lane names a mask. Returns whether all the lanes of all those masks have come.
bool meet_members(Warp& warp, Register members, Meeting meeting = Meeting::masked) {
  const uint32_t* masks = warp.row(members);
  LaneMask named = 0;
  for (const int lane : Lanes(warp.active())) {
    if (!has_lane(masks[lane], lane)) {
      warp.fail(FaultKind::illegal_operand, lane,
                fmt::format("lane {} is not in its own member mask {:#010x}", lane, masks[lane]));
    }
    named |= masks[lane];
  }
  return warp.meet(named, meeting);
}

/// An instruction whose last operand is the member mask, and whose result in each lane is
/// `compute(warp, lane, members)`, with an optional predicate beside it.
struct Exchanged {
  uint32_t value;
  bool flag = false;
};

template <class Compute>
Execute exchange_among_members(Decoder& decoder, size_t mask_index, Compute compute) {
  decoder.take_one({"sync"});
  const Register members = decoder.source(mask_index, Type::b32);
  const Register value = decoder.destination(0, Type::b32);
  const std::optional<Register> flag = decoder.second_destination();
  return [=](Warp& warp) {
    if (!meet_members(warp, members)) return;
    PerLane<uint32_t> values{}, flags{};
    const uint32_t* masks = warp.row(members);
    for (const int lane : Lanes(warp.active())) {
      const Exchanged result = compute(warp, lane, masks[lane] & warp.active());
      values[lane] = result.value;
      flags[lane] = result.flag;
    }
    warp.set_active(value, values.data());
    if (flag) warp.set_active(*flag, flags.data());
  };
}

Execute decode_shuffle(Decoder& decoder) {
  enum Mode { up, down, butterfly, indexed };
  const auto mode = Mode(decoder.take_one({"up", "down", "bfly", "idx"}));
  const Type type = decoder.take_type({Type::b32});
  const Register a = decoder.source(1, type), b = decoder.source(2, type),
                 c = decoder.source(3, type);
  return exchange_among_members(decoder, 4, [=](Warp& warp, int lane, LaneMask members) {
    const int operand = int(warp.row(b)[lane] & 31), clamp = int(warp.row(c)[lane] & 31);
    const int segment = int(warp.row(c)[lane] >> 8 & 31);
    const int first = lane & segment, bound = first | (clamp & ~segment);
    const int wanted = std::array{lane - operand, lane + operand, lane ^ operand,
                                  first | (operand & ~segment)}[mode];
    const bool in_range = mode == up ? wanted >= bound : wanted <= bound;
    const int from = in_range ? wanted : lane;
    // What a lane outside the mask supplies is undefined: poison.
    return Exchanged{has_lane(members, from) ? warp.row(a)[from] : UINT32_MAX, in_range};
  });
}

Execute decode_vote(Decoder& decoder) {
  const int mode = decoder.take_one({"all", "any", "uni", "ballot"});
  decoder.take_type({mode == 3 ? Type::b32 : Type::pred});
  const Predicate ballot = decoder.predicate(1);
  return exchange_among_members(decoder, 2, [=](Warp& warp, int, LaneMask members) {
    const LaneMask ayes = warp.where(ballot) & members;
    return Exchanged{std::array<uint32_t, 4>{ayes == members, ayes != 0,
                                             ayes == members || ayes == 0, ayes}[mode]};
  });
}

Execute decode_match(Decoder& decoder) {
  const bool needs_all = decoder.take_one({"any", "all"}) == 1;
  const Register a = decoder.source(1, decoder.take_type({Type::b32, Type::b64}));
  return exchange_among_members(decoder, 2, [=](Warp& warp, int lane, LaneMask members) {
    LaneMask alike = 0;
    for (const int other : Lanes(members))
      alike |= LaneMask{warp.get(a, other) == warp.get(a, lane)} << other;
    return Exchanged{needs_all && alike != members ? 0 : alike, alike == members};
  });
}

Execute decode_reduce(Decoder& decoder) {
  const int operation = decoder.take_one({"add", "min", "max", "and", "or", "xor"});
  const Type type = decoder.take_type({Type::u32, Type::s32, Type::b32});
  const Register a = decoder.source(1, type);
  return exchange_among_members(decoder, 2, [=](Warp& warp, int, LaneMask members) {
    const auto value = [&](int lane) { return int64_t(extend(warp.get(a, lane), type)); };
    int64_t total = value(first_lane(members));
    for (const int lane : Lanes(members & (members - 1))) {
      const int64_t x = value(lane);
      total = std::array{total + x, std::min(total, x), std::max(total, x),
                         total & x, total | x,          total ^ x}[operation];
    }
    return Exchanged{uint32_t(total)};
  });
}

Execute decode_elect(Decoder& decoder) {
  return exchange_among_members(decoder, 1, [](Warp&, int lane, LaneMask members) {
    return Exchanged{uint32_t(first_lane(members)), lane == first_lane(members)};
  });
}

Execute decode_active_mask(Decoder& decoder) {
  return [to = decoder.destination(0, decoder.take_type({Type::b32}))](Warp& warp) {
    for (const int lane : Lanes(warp.active())) warp.set(to, lane, warp.active());
  };
}

/// Of this family, only `bar.warp.sync` orders memory accesses.
Execute decode_warp_barrier(Decoder& decoder) {
  return [members = decoder.source(0, Type::b32)](Warp& warp) {
    if (!meet_members(warp, members, Meeting::warp_barrier)) return;
    for (LaneMask rest = warp.active(); rest != 0;) {
      const LaneMask group = warp.row(members)[first_lane(rest)];
      warp.block().races().synchronize_lanes(warp.index(), group, warp.live());
      rest &= ~group;
    }
  };
}

}  // namespace

Family warp_exchange_family() {
  return {
      {"shfl", decode_shuffle},
      {"vote", decode_vote},
      {"match", decode_match},
      {"redux", decode_reduce},
      {"elect", decode_elect},
      {"activemask", decode_active_mask},
      {"bar.warp.sync", decode_warp_barrier},
  };
}

}  // namespace attnlab::emulator
