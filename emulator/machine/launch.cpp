// speculation.h says why a grid may run twice.
#include "emulator/machine/launch.h"

#include <atomic>
#include <list>
#include <thread>

#include "emulator/machine/cluster.h"

namespace attnlab::emulator {
namespace {

void add_up(Cluster& cluster, attnlab_emulator_counters& counters, Reach& reach) {
  add_counters(counters, cluster.counters());
  reach.add(cluster.reach());
}

class SpeculativeRun {
 public:
  explicit SpeculativeRun(Launch& launch) : launch_(launch) {}

  /// If it returns false, memory is as it was.
  bool run(attnlab_emulator_counters& counters, Reach& reach) {
    // A short launch is over before it would pay to start a thread.
    Cluster own(launch_, {true, &undo_}, [&] {
      if (launch_.settings.poll) launch_.settings.poll();
      stop_if_failed();
      if (helpers_.empty()) start_helpers();
    });
    try {
      work(own);
    } catch (...) {
      has_failed_ = true;
      join_helpers();
      throw;
    }
    join_helpers();
    if (has_failed_ || !are_apart(own.global().footprints())) {
      undo_.restore();
      return false;
    }
    add_up(own, counters, reach);
    for (Helper& helper : helpers_) add_up(helper.cluster.value(), counters, reach);
    return true;
  }

 private:
  struct Helper {
    std::optional<Cluster> cluster;
    std::thread thread;
  };

  void stop_if_failed() const {
    if (has_failed_) throw OrderMatters();
  }

  /// A fault is found again in order, so that it does not matter which thread met one first.
  void work(Cluster& cluster) try {
    for (uint64_t index = next_++; index < count_ && !has_failed_; index = next_++)
      cluster.run(index);
  } catch (const OrderMatters&) {
    has_failed_ = true;
  } catch (const Fault&) {
    has_failed_ = true;
  }

  void help(Helper& helper) try {
    work(
        helper.cluster.emplace(launch_, Cluster::Mode{true, &undo_}, [this] { stop_if_failed(); }));
  } catch (const std::exception&) {  // the launching thread will meet it too, and throw it
    has_failed_ = true;
  }

  void start_helpers() {
    const uint64_t left = count_ - std::min<uint64_t>(next_, count_);
    const uint32_t given = launch_.settings.threads;
    if (left == 0 || given == 1) return;
    static const uint32_t processors = std::thread::hardware_concurrency();
    while (helpers_.size() < left && helpers_.size() + 1 < (given != 0 ? given : processors)) {
      Helper& helper = helpers_.emplace_back();
      helper.thread = std::thread([this, &helper] { help(helper); });
    }
  }

  void join_helpers() {
    for (Helper& helper : helpers_) {
      if (helper.thread.joinable()) helper.thread.join();
    }
  }

  bool are_apart(Footprints& all) try {
    for (Helper& helper : helpers_) {
      Footprints& theirs = helper.cluster.value().global().footprints();
      all.merge(theirs);  // leaves those that both have
      for (const auto& [chunk, footprint] : theirs) all.at(chunk).add(footprint);
    }
    return true;
  } catch (const OrderMatters&) {
    return false;
  }

  Launch& launch_;
  const uint64_t count_ = launch_.clusters().volume();
  UndoLog undo_;
  std::atomic<uint64_t> next_ = 0;
  std::atomic<bool> has_failed_ = false;
  std::list<Helper> helpers_;
};

std::function<void()> poll_of(const Launch& launch) {
  return launch.settings.poll ? launch.settings.poll : [] {};
}

void run_in_order(Cluster& cluster) {
  for (uint64_t index = 0; index < cluster.launch().clusters().volume(); ++index)
    cluster.run(index);
}

/// Runs the grid again in two opposite orders of its warps, in one of which each load comes first.
bool depends_on_warp_order(Launch& launch, UndoLog& undo) try {
  const UndoLog::Contents first = undo.contents();
  return std::ranges::any_of(
      std::array{Cluster::Schedule::lowest_first, Cluster::Schedule::highest_first},
      [&](Cluster::Schedule schedule) {
        undo.restore();
        Cluster cluster(launch, {.undo = &undo, .schedule = schedule}, poll_of(launch));
        run_in_order(cluster);
        return !cluster.faults().has_only_updates() || undo.contents() != first;
      });
} catch (const Fault&) {
  return true;
}

}  // namespace

void add_counters(attnlab_emulator_counters& total, const attnlab_emulator_counters& more) {
  using Counters = attnlab_emulator_counters;
  for (const auto sum :
       {&Counters::instructions, &Counters::sectors_read, &Counters::sectors_written,
        &Counters::bank_conflicts, &Counters::mma_instructions, &Counters::barriers})
    total.*sum += more.*sum;
  for (const auto most : {&Counters::registers, &Counters::spill_bytes, &Counters::shared_bytes})
    total.*most = std::max(total.*most, more.*most);
}

void run_grid(Launch& launch, attnlab_emulator_counters& counters, Reach& reach) {
  if (SpeculativeRun(launch).run(counters, reach)) return;
  UndoLog undo;
  const bool may_run_again = launch.settings.repeats_work;
  Cluster cluster(launch, {.undo = may_run_again ? &undo : nullptr}, poll_of(launch));
  try {
    run_in_order(cluster);
    if (!may_run_again || !cluster.faults().has_only_updates() ||
        depends_on_warp_order(launch, undo))
      cluster.faults().throw_if_any();
  } catch (const Fault&) {
    add_up(cluster, counters, reach);
    throw;
  }
  add_up(cluster, counters, reach);
}

}  // namespace attnlab::emulator
