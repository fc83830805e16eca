// `cp.async`. A copy lands as late as it may: when its thread waits for its group.
#include <fmt/format.h>

#include <cstring>

#include "emulator/instructions/family.h"
#include "emulator/machine/access.h"
#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

/// One execution of `cp.async` by a warp.
struct PendingCopy {
  LaneMask lanes;
  uint32_t size, pc;
  /// Groups are numbered per thread.
  PerLane<uint32_t> groups, targets, source_sizes;
  PerLane<const std::byte*> sources;
};

struct CopyQueue {
  PerLane<uint32_t> committed_groups{};
  std::vector<PendingCopy> copies;
};

struct AsyncCopy {
  Access to, from;
  /// The optional fourth operand, in its two forms. Bytes that are not read become zeros.
  std::optional<Register> source_size;
  std::optional<Predicate> ignores_source;
};

void issue_copy(Warp& warp, const AsyncCopy& form) {
  auto& queue = warp.state<CopyQueue>();
  PendingCopy& copy = queue.copies.emplace_back();
  copy.lanes = warp.active();
  copy.size = form.to.size;
  copy.pc = warp.pc();
  copy.groups = queue.committed_groups;

  LaneMask reading = warp.active() & ~(form.ignores_source ? warp.where(*form.ignores_source) : 0);
  for (const int lane : Lanes(reading)) {
    const uint32_t size = form.source_size ? warp.row(*form.source_size)[lane] : copy.size;
    if (size > copy.size) {
      warp.fail(FaultKind::illegal_operand, lane,
                fmt::format("cp.async of {} bytes with a source size of {}", copy.size, size));
    }
    if (size == 0) reading &= ~(1U << lane);
    copy.source_sizes[lane] = size;
  }
  const Locations from(warp, form.from, reading, copy.source_sizes.data());
  for (const int lane : Lanes(reading)) {
    copy.sources[lane] = from.read(lane);
    __builtin_prefetch(copy.sources[lane]);
  }
  copy.targets = Locations(warp, form.to, warp.active()).reserve();
}

void land_copy(Warp& warp, PendingCopy& copy, LaneMask lanes) {
  std::byte* shared = warp.cluster().shared().at(0);
  for (const int lane : Lanes(lanes)) {
    std::byte* target = shared + copy.targets[lane];
    const uint32_t size = copy.source_sizes[lane];
    if (size == 16) {
      std::memcpy(target, copy.sources[lane], 16);
    } else {
      std::fill(std::copy_n(copy.sources[lane], size, target), target + copy.size, std::byte{0});
    }
  }
  const Event first = warp.cluster().ordering().event(warp.thread(0), copy.pc, Manner::plain, true);
  warp.cluster().shared_races().land(first, copy.targets, lanes, copy.size);
  copy.lanes &= ~lanes;
}

void commit_copies(Warp& warp) {
  auto& queue = warp.state<CopyQueue>();
  for (const int lane : Lanes(warp.active())) ++queue.committed_groups[lane];
}

void wait_for_copies(Warp& warp, uint64_t groups_left) {
  auto& queue = warp.state<CopyQueue>();
  for (PendingCopy& copy : queue.copies) {
    LaneMask due = 0;
    for (int lane = 0; lane < warp_size; ++lane) {
      due |= LaneMask{queue.committed_groups[lane] - copy.groups[lane] > groups_left} << lane;
    }
    land_copy(warp, copy, due & copy.lanes & warp.active());
  }
  std::erase_if(queue.copies, [](const PendingCopy& copy) { return copy.lanes == 0; });
}

Execute decode_async_copy(Decoder& decoder) {
  if (decoder.take_space() != Space::shared || decoder.take_space() != Space::global) {
    decoder.refuse("only copies from .global to .shared are supported");
  }
  const bool bypasses_l1 = decoder.take_one({"ca", "cg"}) == 1;
  const size_t operands = take_cache_hints(decoder);
  const uint64_t size = decoder.integer(2);
  if (size != 16 && (bypasses_l1 || (size != 4 && size != 8))) decoder.refuse("invalid copy size");
  AsyncCopy form{.to = {.space = Space::shared,
                        .address = decoder.memory(0, Space::shared).address,
                        .size = uint32_t(size),
                        .writes = true,
                        .manner = Manner::in_flight},
                 .from = {.space = Space::global,
                          .address = decoder.memory(1, Space::global).address,
                          .size = uint32_t(size),
                          .reads = true}};
  if (operands > 3 && decoder.is_predicate(3)) {
    form.ignores_source = decoder.predicate(3);
  } else if (operands > 3) {
    form.source_size = decoder.source(3, Type::u32);
  }
  return [form](Warp& warp) { issue_copy(warp, form); };
}

Execute decode_commit_group(Decoder&) { return commit_copies; }

Execute decode_wait_group(Decoder& decoder) {
  return [groups_left = decoder.integer(0)](Warp& warp) { wait_for_copies(warp, groups_left); };
}

Execute decode_wait_all(Decoder&) { return in_sequence(commit_copies, land_all_copies); }

}  // namespace

void land_all_copies(Warp& warp) {
  auto& queue = warp.state<CopyQueue>();
  for (PendingCopy& copy : queue.copies) land_copy(warp, copy, copy.lanes & warp.active());
  std::erase_if(queue.copies, [](const PendingCopy& copy) { return copy.lanes == 0; });
}

Family async_copy_family() {
  return {
      {"cp.async", decode_async_copy},
      {"cp.async.commit_group", decode_commit_group},
      {"cp.async.wait_group", decode_wait_group},
      {"cp.async.wait_all", decode_wait_all},
  };
}

}  // namespace attnlab::emulator
