// Shuffles, votes, matches and reductions among the lanes of a member mask.
#include <fmt/format.h>

#include <algorithm>

#include "emulator/instructions/family.h"
#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

/// Each active lane names a mask. Returns whether all the lanes of all those masks have come.
bool meet_members(Warp& warp, Register members, Meeting meeting = Meeting::masked) {
  const uint32_t* masks = warp.row(members);
  LaneMask in_every_mask = all_lanes;
  for (int lane = 0; lane < warp_size; ++lane) in_every_mask &= masks[lane];
  if (in_every_mask == all_lanes) return warp.meet(all_lanes, meeting);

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

struct Exchanged {
  uint32_t value;
  bool flag = false;
};

/// For an instruction with a member mask and a destination `d` or `d|p`. Once the members have met,
/// `prepare(warp)` returns a function from (lane, members) to that lane's Exchanged.
template <class Prepare>
Execute exchange_among_members(Decoder& decoder, size_t mask_index, Prepare prepare) {
  decoder.take_one({"sync"});
  const Register members = decoder.source(mask_index, Type::b32);
  const Register value = decoder.destination(0, Type::b32);
  const std::optional<Register> flag = decoder.second_destination();
  return [=](Warp& warp) {
    if (!meet_members(warp, members)) return;
    const auto compute = prepare(warp);
    PerLane<uint32_t> values, flags;
    const uint32_t* masks = warp.row(members);
    for (const int lane : Lanes(warp.active())) {
      const Exchanged result = compute(lane, masks[lane] & warp.active());
      values[lane] = result.value;
      flags[lane] = result.flag;
    }
    warp.set_active(value, values.data());
    if (flag) warp.set_active(*flag, flags.data());
  };
}

enum class Shuffle { up, down, butterfly, indexed };

/// The lane to read from; where that is out of range, the lane itself plus `warp_size`.
template <Shuffle mode>
ATTNLAB_VECTORIZED void find_source_lanes(const uint32_t* b, const uint32_t* c,
                                          int* __restrict sources) {
  for (int lane = 0; lane < warp_size; ++lane) {
    const int operand = int(b[lane] & 31), segment = int(c[lane] >> 8 & 31);
    const int first = lane & segment, bound = first | (int(c[lane] & 31) & ~segment);
    int wanted = first | (operand & ~segment);
    if (mode == Shuffle::up) wanted = lane - operand;
    if (mode == Shuffle::down) wanted = lane + operand;
    if (mode == Shuffle::butterfly) wanted = lane ^ operand;
    const bool in_range = mode == Shuffle::up ? wanted >= bound : wanted <= bound;
    sources[lane] = in_range ? wanted : lane + warp_size;
  }
}

Execute decode_shuffle(Decoder& decoder) {
  constexpr std::array finders{find_source_lanes<Shuffle::up>, find_source_lanes<Shuffle::down>,
                               find_source_lanes<Shuffle::butterfly>,
                               find_source_lanes<Shuffle::indexed>};
  const auto find = finders[decoder.take_one({"up", "down", "bfly", "idx"})];
  const Type type = decoder.take_type({Type::b32});
  const Register a = decoder.source(1, type), b = decoder.source(2, type),
                 c = decoder.source(3, type);
  return exchange_among_members(decoder, 4, [=](Warp& warp) {
    PerLane<int> sources;
    find(warp.row(b), warp.row(c), sources.data());
    return [sources, values = warp.row(a)](int lane, LaneMask members) {
      const int from = sources[lane] & 31;
      // What a lane outside the mask supplies is undefined: poison.
      return Exchanged{has_lane(members, from) ? values[from] : UINT32_MAX,
                       sources[lane] < warp_size};
    };
  });
}

Execute decode_vote(Decoder& decoder) {
  const int mode = decoder.take_one({"all", "any", "uni", "ballot"});
  decoder.take_type({mode == 3 ? Type::b32 : Type::pred});
  return exchange_among_members(decoder, 2, [mode, ballot = decoder.predicate(1)](Warp& warp) {
    return [mode, votes = warp.where(ballot)](int, LaneMask members) {
      const LaneMask ayes = votes & members;
      const bool all = ayes == members, any = ayes != 0;
      return Exchanged{std::array<uint32_t, 4>{all, any, all || !any, ayes}[mode]};
    };
  });
}

Execute decode_match(Decoder& decoder) {
  const bool needs_all = decoder.take_one({"any", "all"}) == 1;
  const Register a = decoder.source(1, decoder.take_type({Type::b32, Type::b64}));
  return exchange_among_members(decoder, 2, [=](Warp& warp) {
    return [=, &warp](int lane, LaneMask members) {
      LaneMask alike = 0;
      for (const int other : Lanes(members))
        alike |= LaneMask{warp.get(a, other) == warp.get(a, lane)} << other;
      return Exchanged{needs_all && alike != members ? 0 : alike, alike == members};
    };
  });
}

Execute decode_reduce(Decoder& decoder) {
  const int operation = decoder.take_one({"add", "min", "max", "and", "or", "xor"});
  const Type type = decoder.take_type({Type::u32, Type::s32, Type::b32});
  return exchange_among_members(decoder, 2, [=, a = decoder.source(1, type)](Warp& warp) {
    return [=, values = warp.row(a)](int, LaneMask members) {
      auto total = int64_t(extend(values[first_lane(members)], type));
      for (const int lane : Lanes(members & (members - 1))) {
        const auto x = int64_t(extend(values[lane], type));
        total = std::array{total + x, std::min(total, x), std::max(total, x),
                           total & x, total | x,          total ^ x}[operation];
      }
      return Exchanged{uint32_t(total)};
    };
  });
}

Execute decode_elect(Decoder& decoder) {
  return exchange_among_members(decoder, 1, [](Warp&) {
    return [](int lane, LaneMask members) {
      return Exchanged{uint32_t(first_lane(members)), lane == first_lane(members)};
    };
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
      warp.cluster().ordering().synchronize_lanes(warp.id(), group, warp.live());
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
