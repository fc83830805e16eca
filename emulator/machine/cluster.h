#pragma once

#include <map>
#include <optional>

#include "emulator/machine/block.h"
#include "emulator/machine/cluster_barrier.h"
#include "emulator/machine/fault_log.h"
#include "emulator/machine/global_port.h"
#include "emulator/machine/global_races.h"
#include "emulator/machine/mbarriers.h"
#include "emulator/machine/shared_memory.h"
#include "emulator/machine/shared_races.h"

namespace attnlab::emulator {

/// The blocks that run together, as a rule just one, and the scheduler of their warps. A host
/// thread uses one Cluster for all that it runs of a grid.
class Cluster {
 public:
  /// How the next warp to run is chosen. The last two let each run for as long as it can.
  enum class Schedule { random, lowest_first, highest_first };
  struct Mode {
    /// It keeps footprints in place of checking for global races, and stops at its first fault.
    bool speculates = false;
    UndoLog* undo = nullptr;
    Schedule schedule = Schedule::random;
  };

  /// It calls `poll` now and then.
  Cluster(Launch& launch, Mode mode, std::function<void()> poll);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  /// Throws a Fault if it cannot go on. Other faults wait in `faults()`.
  void run(uint64_t index);

  Launch& launch() const { return launch_; }
  uint64_t index() const { return index_; }
  std::span<Block> blocks() { return blocks_; }
  std::span<Warp> warps() { return warps_; }
  SharedMemory& shared() { return shared_; }
  GlobalPort& global() { return global_; }
  Ordering& ordering() { return ordering_; }
  SharedRaces& shared_races() { return shared_races_; }
  /// Null while speculating, or if they are waived.
  GlobalRaces* global_races() { return global_races_ ? &*global_races_ : nullptr; }
  Mbarriers& mbarriers() { return mbarriers_; }
  ClusterBarrier& barrier() { return barrier_; }
  FaultLog& faults() { return faults_; }
  attnlab_emulator_counters& counters() { return counters_; }
  Reach& reach() { return reach_; }

  /// Call before anything whose effect depends on the order of the clusters.
  void require_order() const {
    if (global_.speculates()) throw OrderMatters();
  }
  /// A run that is only there to be compared with prints nothing.
  bool prints() const { return schedule_ == Schedule::random; }
  /// Something has changed that suspended lanes may be waiting for.
  void wake_warps();
  /// Some warp must wait for this bulk copy before the cluster ends and its shared memory goes.
  void require_before_end(Completion completion, ThreadAt issuer) {
    copies_.emplace_back(completion, issuer);
  }
  /// An access to another block's shared memory, which must come before that block's exit.
  void visit(uint32_t rank, Event access);
  /// Throws a Fault once the warp's block passes the instruction limit.
  void count_instructions(const Warp& warp, int lane, uint64_t count);

  /// For a fault that the kernel can go on after. Returns whether it is waived. `other_pc` is the
  /// instruction that the culprit clashes with, or its own.
  bool report(FaultKind kind, ThreadAt culprit, uint32_t other_pc, const Detail& detail);
  [[noreturn]] void fail(FaultKind kind, ThreadAt culprit, std::string_view detail);
  /// "by thread (0,0,0) at file.cu:1", with its block if that is not the reader's.
  std::string describe_author(Event event, const Warp& reader) const;

 private:
  void start(uint64_t index);
  /// Call when no warp can run: wakes suspended lanes with an Alarm, and returns whether any woke.
  bool sound_alarm();
  void retire(Warp& warp);
  void fail_if_unfinished();
  void report_late_visit(uint32_t rank, Event access);
  FaultReport report_of(FaultKind kind, ThreadAt culprit, std::string detail) const;

  Launch& launch_;
  Schedule schedule_;
  std::function<void()> poll_;
  uint64_t index_ = 0, next_poll_ = 0;
  attnlab_emulator_counters counters_{};
  Reach reach_;
  FaultLog faults_;

  SharedMemory shared_;
  GlobalPort global_;
  Ordering ordering_;
  SharedRaces shared_races_;
  std::optional<GlobalRaces> global_races_;
  Mbarriers mbarriers_;
  ClusterBarrier barrier_;
  std::vector<std::pair<Completion, ThreadAt>> copies_;
  /// By the block that is visited and the visiting warp, the latest plain access.
  std::map<std::pair<uint32_t, int>, Event> visits_;
  uint32_t timeouts_ = 0;
  std::vector<Block> blocks_;
  std::vector<Warp> warps_;
};

}  // namespace attnlab::emulator
