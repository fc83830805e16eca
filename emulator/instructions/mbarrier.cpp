// `mbarrier`. A wait that comes too early returns false once, which exposes code that ignores the
// result. The next such wait suspends its lanes, and returns false only when no warp can run.
#include "emulator/instructions/family.h"
#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

MemoryOperand take_mbarrier(Decoder& decoder, size_t index) {
  take_scope(decoder);
  decoder.take_type({Type::b64});
  return decoder.memory(index, decoder.take_space());
}

/// Calls act(warp, lane, barrier) for each active lane.
template <class Act>
Execute on_each_mbarrier(MemoryOperand object, Act act) {
  return [=](Warp& warp) {
    const PerLane<Mbarrier*> barriers =
        warp.cluster().mbarriers().find(warp, object.space, object.address);
    for (const int lane : Lanes(warp.active())) act(warp, lane, *barriers[lane]);
  };
}

Execute decode_mbarrier_init(Decoder& decoder) {
  return [object = take_mbarrier(decoder, 0), count = decoder.source(1, Type::u32)](Warp& warp) {
    warp.cluster().mbarriers().initialize(warp, object.space, object.address, count);
  };
}

Execute decode_mbarrier_invalidate(Decoder& decoder) {
  return [object = take_mbarrier(decoder, 0)](Warp& warp) {
    warp.cluster().mbarriers().invalidate(warp, object.space, object.address);
  };
}

template <int sign>
Execute decode_mbarrier_bytes(Decoder& decoder) {
  decoder.take("relaxed");
  const Register bytes = decoder.source(1, Type::u32);
  return on_each_mbarrier(take_mbarrier(decoder, 0), [=](Warp& warp, int lane, Mbarrier& barrier) {
    barrier.expect_bytes(warp, lane, sign * int64_t{warp.row(bytes)[lane]});
  });
}

/// The opaque state that PTX has an arrival return is, here, the number of its phase.
template <bool drops>
Execute decode_mbarrier_arrive(Decoder& decoder) {
  const bool releases = decoder.take_any({"release", "relaxed"}) != 1;
  const bool expects = decoder.take("expect_tx"), must_not_end = decoder.take("noComplete");
  const Register state = decoder.destination(0, Type::b64);
  const Register amount =
      expects || decoder.operand_count() > 2 ? decoder.source(2, Type::u32) : decoder.constant(1);
  return on_each_mbarrier(take_mbarrier(decoder, 1), [=](Warp& warp, int lane, Mbarrier& barrier) {
    const uint32_t phase = barrier.phase(), value = warp.row(amount)[lane];
    if (expects) barrier.expect_bytes(warp, lane, value);
    barrier.arrive(warp, lane,
                   {.count = expects ? 1 : value, .releases = releases, .drops = drops});
    if (must_not_end && barrier.has_ended(phase)) {
      warp.fail(FaultKind::mbarrier_misuse, lane, "an arrival with .noComplete ends the phase");
    }
    warp.set(state, lane, phase);
  });
}

struct MbarrierWait {
  MemoryOperand object;
  Register phase, result;
  bool acquires;
};

struct LastMbarrierWait {
  bool failed = false;
};

void wait_at_mbarrier(Warp& warp, const MbarrierWait& wait) {
  Mbarriers& all = warp.cluster().mbarriers();
  const PerLane<Mbarrier*> barriers = all.find(warp, wait.object.space, wait.object.address);
  LaneMask waiting = 0;
  for (const int lane : Lanes(warp.active())) {
    if (!barriers[lane]->has_ended(warp.get(wait.phase, lane))) waiting |= 1U << lane;
  }
  const Alarm alarm = warp.take_alarm();
  const bool failed_before = std::exchange(warp.state<LastMbarrierWait>().failed, waiting != 0);
  if (waiting != 0 && failed_before && alarm == Alarm::none) return warp.suspend();
  if (waiting != 0 && alarm == Alarm::deadlock) {
    all.report_deadlock(warp, first_lane(waiting), *barriers[first_lane(waiting)]);
  }
  const Mbarrier* passed = nullptr;
  for (const int lane : Lanes(warp.active())) {
    warp.set(wait.result, lane, !has_lane(waiting, lane));
    if (has_lane(waiting, lane) || barriers[lane] == passed) continue;
    barriers[lane]->pass(warp, wait.acquires);
    passed = barriers[lane];
  }
}

Execute decode_mbarrier_wait(Decoder& decoder) {
  if (decoder.operand_count() > 3) decoder.source(3, Type::u32);  // a time limit
  const MbarrierWait wait{
      .object = take_mbarrier(decoder, 1),
      .phase = decoder.source(2, decoder.take("parity") ? Type::u32 : Type::b64),
      .result = decoder.destination(0, Type::pred),
      .acquires = decoder.take_any({"acquire", "relaxed"}) != 1};
  return [wait](Warp& warp) { wait_at_mbarrier(warp, wait); };
}

/// The thread's copies land at once, as its own writes. Others see them through the barrier.
Execute decode_arrive_after_copies(Decoder& decoder) {
  const bool counts = decoder.take("noinc");
  return in_sequence(
      land_all_copies,
      on_each_mbarrier(take_mbarrier(decoder, 0), [=](Warp& warp, int lane, Mbarrier& barrier) {
        counts ? barrier.arrive(warp, lane, {}) : barrier.release(warp);
      }));
}

}  // namespace

Family mbarrier_family() {
  return {
      {"mbarrier.init", decode_mbarrier_init},
      {"mbarrier.inval", decode_mbarrier_invalidate},
      {"mbarrier.expect_tx", decode_mbarrier_bytes<1>},
      {"mbarrier.complete_tx", decode_mbarrier_bytes<-1>},
      {"mbarrier.arrive", decode_mbarrier_arrive<false>},
      {"mbarrier.arrive_drop", decode_mbarrier_arrive<true>},
      {"mbarrier.test_wait", decode_mbarrier_wait},
      {"mbarrier.try_wait", decode_mbarrier_wait},
      {"cp.async.mbarrier.arrive", decode_arrive_after_copies},
  };
}

}  // namespace attnlab::emulator
