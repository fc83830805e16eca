#pragma once

#include <any>
#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "emulator/fault.h"
#include "emulator/machine/lanes.h"
#include "emulator/machine/program.h"
#include "emulator/machine/register_watch.h"

namespace attnlab::emulator {

struct Block;
class Cluster;
struct Launch;

/// The words of a fault's report, which are wanted only the first time.
using Detail = std::function<std::string()>;

/// What lanes that have stopped at an instruction are waiting for.
enum class Meeting : uint8_t {
  none,
  /// The lanes of its mask, at this instruction.
  masked,
  /// The whole warp, at this instruction.
  aligned,
  /// The lanes of its mask, at any `bar.warp.sync`.
  warp_barrier,
  /// The whole warp, at any block barrier that is not `.aligned`.
  block_barrier,
  /// A change in the cluster, such as the end of an mbarrier's phase.
  change,
};

/// When no warp can run, suspended lanes are woken anyway: with `timeout`, so that their wait fails
/// and the kernel may do something else, or with `deadlock`, so that they report what they lack.
enum class Alarm : uint8_t { none, timeout, deadlock };

/// 32 threads. A strand is a set of its lanes that are at the same instruction. A branch may split
/// a strand; strands run one at a time, and merge when they reach the same instruction.
class Warp {
 public:
  Warp(Cluster& cluster, Block& block, int index);
  /// Resets the warp for a new block, with poisoned registers and stacks.
  void start();
  /// Runs whole basic blocks until `budget` instructions have passed or all lanes wait.
  void run(uint64_t budget);
  bool runnable() const;
  /// Reports why this warp cannot go on, if its lanes wait for each other.
  void fail_if_lanes_wait();

  Cluster& cluster() const { return *cluster_; }
  Block& block() const { return *block_; }
  Launch& launch() const { return *launch_; }
  const Program& program() const { return *program_; }
  /// Its number in its block, and in its cluster.
  int index() const { return index_; }
  int id() const { return id_; }
  /// In the cluster.
  int thread(int lane) const { return id_ * warp_size + lane; }
  uint32_t pc() const { return pc_; }
  /// The lanes that carry out this instruction, and those that have not exited.
  LaneMask active() const { return active_; }
  LaneMask live() const { return live_; }

  /// `Word` is uint64_t for a wide register and uint32_t for any other.
  template <class Word = uint32_t>
  Word* row(Register place) {
    return reinterpret_cast<Word*>(registers_.data() + place.row);
  }
  uint64_t get(Register place, int lane) {
    return place.wide ? row<uint64_t>(place)[lane] : row(place)[lane];
  }
  void set(Register place, int lane, uint64_t value) {
    if (place.wide) {
      row<uint64_t>(place)[lane] = value;
    } else {
      row(place)[lane] = uint32_t(value);
    }
  }
  /// Copies the active lanes' elements of `values`, a row of the register's width.
  void set_active(Register place, const void* values);
  /// The lanes, active or not, in which the predicate holds.
  LaneMask where(Predicate predicate);
  std::byte* local_memory(int lane) { return local_.data() + lane * program_->local_bytes; }
  RegisterWatch& register_watch() { return register_watch_; }

  /// State that an instruction family keeps per warp, made anew for each block.
  template <class State>
  State& state() {
    for (std::any& entry : states_) {
      if (auto* found = std::any_cast<State>(&entry)) return *found;
    }
    return states_.emplace_back().emplace<State>();
  }

  void jump(LaneMask lanes, uint32_t label);
  void exit();
  /// Whether all of `lanes` have arrived or exited. If not, the active lanes wait, and the caller
  /// must do nothing: the instruction runs again when more arrive.
  bool meet(LaneMask lanes, Meeting meeting);
  /// `meet` for instructions that need 32 live lanes.
  bool meet_whole_warp() { return active_ == all_lanes || gather_whole_warp(); }
  /// A held warp stops at the end of the basic block.
  void hold(bool held) { held_ = held; }
  /// Stops the active lanes until `wake`, which returns whether any were stopped. The caller must
  /// do nothing: the instruction runs again then, and this attempt is not counted.
  void suspend();
  bool wake(Alarm alarm);
  Alarm take_alarm() { return std::exchange(alarm_, Alarm::none); }

  /// As Cluster's, at this instruction.
  bool report(FaultKind kind, int lane, uint32_t other_pc, const Detail& detail) const;
  [[noreturn]] void fail(FaultKind kind, int lane, std::string_view detail) const;

 private:
  struct Strand {
    uint32_t pc;
    LaneMask lanes;
    Meeting waits_at = Meeting::none;
    LaneMask waits_for = 0;
  };
  struct alignas(64) Row {
    std::byte bytes[warp_size * sizeof(uint32_t)];
  };

  bool gather_whole_warp();
  void add_strand(Strand strand);
  Strand take_next_strand();
  uint64_t run_basic_block(Strand strand);

  Cluster* cluster_;
  Block* block_;
  Launch* launch_;
  const Program* program_;
  int index_, id_;
  std::vector<Row> registers_;
  std::vector<std::byte> local_;
  std::vector<std::any> states_;
  RegisterWatch register_watch_;

  /// Every strand but the running one, whose place and lanes are `pc_` and `running_`.
  std::vector<Strand> strands_;
  uint32_t pc_ = 0;
  LaneMask running_ = 0, active_ = 0, live_ = 0;
  uint32_t divergent_turns_ = 0;
  bool held_ = false;
  Alarm alarm_ = Alarm::none;
};

}  // namespace attnlab::emulator
