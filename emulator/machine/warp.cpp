#include "emulator/machine/warp.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

constexpr PerLane<LaneMask> lane_bits = [] {
  PerLane<LaneMask> bits{};
  for (int lane = 0; lane < warp_size; ++lane) bits[lane] = 1U << lane;
  return bits;
}();

ATTNLAB_VECTORIZED LaneMask odd_lanes(const uint32_t* row) {
  LaneMask lanes = 0;
  for (int lane = 0; lane < warp_size; ++lane) lanes |= lane_bits[lane] & (0 - (row[lane] & 1));
  return lanes;
}

template <class Word>
ATTNLAB_VECTORIZED void blend(Word* __restrict to, const Word* __restrict from, LaneMask lanes) {
  for (int lane = 0; lane < warp_size; ++lane) {
    const Word chosen = 0 - Word{(lanes & lane_bits[lane]) != 0};
    to[lane] = (from[lane] & chosen) | (to[lane] & ~chosen);
  }
}

}  // namespace

Warp::Warp(Cluster& cluster, Block& block, int index)
    : cluster_(&cluster),
      block_(&block),
      launch_(&cluster.launch()),
      program_(&launch_->program),
      index_(index),
      id_(int(block.rank) * launch_->warps_per_block() + index),
      registers_(program_->register_rows + 1),
      local_(program_->local_bytes * warp_size) {}

void Warp::start() {
  const uint64_t threads = launch_->block.volume() - index_ * warp_size;
  live_ = threads >= warp_size ? all_lanes : (1U << threads) - 1;
  strands_ = {{.pc = 0, .lanes = live_}};
  divergent_turns_ = 0;
  states_.clear();
  register_watch_.start(*program_);

  std::memset(registers_.data(), poison, registers_.size() * sizeof(Row));
  std::fill(local_.begin(), local_.end(), std::byte{poison});
  for (const Program::Constant& constant : program_->constants) {
    if (constant.place.wide) {
      std::fill_n(row<uint64_t>(constant.place), warp_size, constant.value);
    } else {
      std::fill_n(row(constant.place), warp_size, uint32_t(constant.value));
    }
  }
  for (const Program::Special& special : program_->specials) {
    for (const int lane : Lanes(live_)) set(special.place, lane, special.read(*this, lane));
  }
}

bool Warp::runnable() const {
  return !held_ && std::any_of(strands_.begin(), strands_.end(), [](const Strand& strand) {
    return strand.waits_at == Meeting::none;
  });
}

void Warp::run(uint64_t budget) {
  for (uint64_t executed = 0; executed < budget && runnable();) {
    const Strand strand = take_next_strand();
    const uint64_t count = run_basic_block(strand);
    executed += count;
    cluster_->count_instructions(*this, first_lane(strand.lanes), count);
  }
}

uint64_t Warp::run_basic_block(Strand strand) {
  running_ = strand.lanes;
  const Instruction* instruction = &program_->code[strand.pc];
  const bool watched = !program_->register_uses.empty();
  Reach& reach = cluster_->reach();
  reach.enter(strand.pc);
  for (pc_ = strand.pc;; ++pc_, ++instruction) {
    active_ = running_;
    if (instruction->guard) {
      active_ &= where(*instruction->guard);
      reach.pass_guard(pc_, running_, active_);
    }
    if (watched && active_ != 0) register_watch_.check(*this, program_->register_uses[pc_]);
    if (active_ != 0) instruction->execute(*this);
    if (instruction->ends_basic_block || running_ == 0) break;
  }
  if (running_ != 0) add_strand({.pc = pc_ + 1, .lanes = running_});
  return pc_ + 1 - strand.pc;
}

Warp::Strand Warp::take_next_strand() {
  // Lanes that spin on a lock must not starve the lanes that hold it: when a warp has long been
  // diverged, its strands briefly run in rotation instead of by rank.
  constexpr uint32_t period = 1 << 14, fair_turns = 64;
  divergent_turns_ = strands_.size() == 1 ? 0 : divergent_turns_ + 1;
  const bool fair = divergent_turns_ % period >= period - fair_turns;
  const auto priority = [&](const Strand& strand) {
    if (strand.waits_at != Meeting::none) return UINT32_MAX;
    return fair ? 0 : program_->code[strand.pc].rank;
  };
  const auto next = std::min_element(strands_.begin(), strands_.end(),
                                     [&](auto& a, auto& b) { return priority(a) < priority(b); });
  const Strand strand = *next;
  strands_.erase(next);
  return strand;
}

void Warp::add_strand(Strand strand) {
  for (Strand& other : strands_) {
    if (other.pc != strand.pc) continue;
    other = {.pc = strand.pc, .lanes = other.lanes | strand.lanes};
    return;
  }
  strands_.push_back(strand);
}

void Warp::jump(LaneMask lanes, uint32_t label) {
  running_ &= ~lanes;
  add_strand({.pc = program_->labels[label], .lanes = lanes});
}

void Warp::exit() {
  running_ &= ~active_;
  live_ &= ~active_;
  for (Strand& strand : strands_) strand.waits_at = Meeting::none;
}

bool Warp::meet(LaneMask lanes, Meeting meeting) {
  LaneMask missing = lanes & live_ & ~active_;
  if (missing == 0) return true;

  const bool anywhere = meeting == Meeting::warp_barrier || meeting == Meeting::block_barrier;
  const auto is_partner = [&](const Strand& strand) {
    return anywhere && strand.waits_at == meeting && (strand.lanes & lanes) != 0;
  };
  for (const Strand& strand : strands_) missing &= is_partner(strand) ? ~strand.lanes : all_lanes;
  if (missing != 0) {
    running_ &= ~active_;
    add_strand({.pc = pc_, .lanes = active_, .waits_at = meeting, .waits_for = missing});
    return false;
  }
  for (const Strand& strand : std::exchange(strands_, {})) {
    add_strand(is_partner(strand) ? Strand{.pc = strand.pc + 1, .lanes = strand.lanes} : strand);
  }
  return true;
}

bool Warp::gather_whole_warp() {
  if (live_ != all_lanes) {
    fail(FaultKind::divergent_barrier, first_lane(active_),
         fmt::format("it needs all 32 lanes, but lanes {:#010x} have exited or do not exist",
                     ~live_));
  }
  return meet(all_lanes, Meeting::aligned);
}

void Warp::suspend() {
  running_ &= ~active_;
  add_strand({.pc = pc_, .lanes = active_, .waits_at = Meeting::change});
  --cluster_->counters().instructions;
}

bool Warp::wake(Alarm alarm) {
  bool woken = false;
  for (Strand& strand : strands_) {
    if (strand.waits_at != Meeting::change) continue;
    strand.waits_at = Meeting::none;
    woken = true;
  }
  alarm_ = woken ? alarm : Alarm::none;
  return woken;
}

void Warp::fail_if_lanes_wait() {
  if (held_ || strands_.empty()) return;
  const Strand& strand = *std::min_element(strands_.begin(), strands_.end(), [](auto& a, auto& b) {
    return first_lane(a.lanes) < first_lane(b.lanes);
  });
  const Strand& absent = *std::find_if(strands_.begin(), strands_.end(), [&](const Strand& other) {
    return (other.lanes & strand.waits_for) != 0;
  });
  pc_ = strand.pc;
  fail(strand.waits_at == Meeting::aligned ? FaultKind::divergent_barrier : FaultKind::deadlock,
       first_lane(strand.lanes),
       fmt::format("lanes {:#010x} wait here for lanes {:#010x}, which wait at {}", strand.lanes,
                   absent.lanes, program_->source_of(absent.pc)));
}

void Warp::set_active(Register place, const void* values) {
  if (place.wide) {
    blend(row<uint64_t>(place), static_cast<const uint64_t*>(values), active_);
  } else {
    blend(row(place), static_cast<const uint32_t*>(values), active_);
  }
}

LaneMask Warp::where(Predicate predicate) {
  const LaneMask lanes = odd_lanes(row(predicate.value));
  return predicate.negated ? ~lanes : lanes;
}

bool Warp::report(FaultKind kind, int lane, uint32_t other_pc, const Detail& detail) const {
  return cluster_->report(kind, {thread(lane), pc_}, other_pc, detail);
}

void Warp::fail(FaultKind kind, int lane, std::string_view detail) const {
  cluster_->fail(kind, {thread(lane), pc_}, detail);
}

}  // namespace attnlab::emulator
