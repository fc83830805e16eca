// Barriers among the warps of a block or a cluster.
#include "emulator/instructions/family.h"
#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

struct BarrierForm {
  enum Action { sync, arrive, reduce } action;
  bool aligned;
  Register barrier, expected_threads;
  std::optional<Predicate> vote;
  std::function<void(Warp&, Barriers::Tally)> on_release;
};

void arrive_at_barrier(Warp& warp, const BarrierForm& form) {
  if (!warp.meet(all_lanes, form.aligned ? Meeting::aligned : Meeting::block_barrier)) return;
  const int lane = first_lane(warp.active());
  const uint32_t expected_threads = warp.row(form.expected_threads)[lane];
  warp.block().barriers.arrive(warp, {.barrier = warp.row(form.barrier)[lane],
                                      .expected_threads = expected_threads,
                                      .waits = form.action != BarrierForm::arrive,
                                      .aligned = form.aligned,
                                      .votes = form.vote ? warp.where(*form.vote) : 0,
                                      .on_release = form.on_release});
}

void take_barrier_reduction(Decoder& decoder, BarrierForm& form) {
  const int operation = decoder.take_one({"popc", "and", "or"});
  const Register result =
      decoder.destination(0, decoder.take_type({operation == 0 ? Type::u32 : Type::pred}));
  form.vote = decoder.predicate(decoder.operand_count() - 1);
  // Votes are read from this instruction's operand, so every lane must be at this instruction.
  form.aligned = true;
  form.on_release = [=](Warp& warp, Barriers::Tally tally) {
    const std::array<uint32_t, 3> results{tally.votes, tally.votes == tally.threads,
                                          tally.votes != 0};
    for (const int lane : Lanes(warp.live())) warp.set(result, lane, results[operation]);
  };
}

template <bool always_aligned>
Execute decode_barrier(Decoder& decoder) {
  decoder.flow().ends_basic_block = true;
  decoder.take("cta");
  BarrierForm form{.action = BarrierForm::Action(decoder.take_one({"sync", "arrive", "red"})),
                   .aligned = always_aligned || decoder.take("aligned")};
  const size_t first = form.action == BarrierForm::reduce ? 1 : 0;
  const bool counted = decoder.operand_count() > 1 + 2 * first;
  form.barrier = decoder.source(first, Type::u32);
  form.expected_threads = counted ? decoder.source(first + 1, Type::u32) : decoder.constant(0);
  if (form.action == BarrierForm::reduce) take_barrier_reduction(decoder, form);
  return [form](Warp& warp) { arrive_at_barrier(warp, form); };
}

/// A relaxed arrival orders accesses here as well.
template <void (ClusterBarrier::*action)(Warp&)>
Execute decode_cluster_barrier(Decoder& decoder) {
  decoder.flow().ends_basic_block = true;
  decoder.take_any({"release", "relaxed", "acquire"});
  const Meeting meeting = decoder.take("aligned") ? Meeting::aligned : Meeting::masked;
  return [meeting](Warp& warp) {
    if (warp.meet(all_lanes, meeting)) (warp.cluster().barrier().*action)(warp);
  };
}

}  // namespace

Family barrier_family() {
  return {{"bar", decode_barrier<true>},
          {"barrier", decode_barrier<false>},
          {"barrier.cluster.arrive", decode_cluster_barrier<&ClusterBarrier::arrive>},
          {"barrier.cluster.wait", decode_cluster_barrier<&ClusterBarrier::wait>}};
}

}  // namespace attnlab::emulator
