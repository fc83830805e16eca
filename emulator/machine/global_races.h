// Finds pairs of accesses to global memory, by different warps, that no synchronisation orders.
// It needs the clusters to run one after another.
//
// Within a cluster, `Ordering` decides. From one cluster to another, an access is ordered by a
// fence of the device's scope, then a strong write to some flag, then a strong read of that flag.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "emulator/machine/ordering.h"

namespace attnlab::emulator {

class GlobalRaces {
 public:
  /// Memory is known by its place on the host, so that two mappings of it meet.
  using Place = const std::byte*;

  GlobalRaces(Ordering& ordering, int warps) : ordering_(ordering), warps_(warps) {}
  void start_cluster(uint64_t index);
  uint64_t cluster_of(Event event) const { return clusters_[position_of(event)].index; }

  /// Takes up to 16 bytes from an aligned place on, and returns an earlier access that this one
  /// races with. Writes that leave the bytes `unchanged` do not race with other writes.
  std::optional<Event> access(Event event, Place place, uint32_t size, bool unchanged = false);

  void fence(int thread);
  /// A null flag stands for all flags. It spares the memory that a record for each lane would take.
  void publish(Event write, Place flag);
  void observe(Event read, Place flag);

 private:
  static constexpr uint32_t page_bytes = 4096;
  static constexpr uint32_t none = UINT32_MAX;

  struct Fence {
    uint32_t cluster;  ///< a position in `clusters_`
    VectorClock clock;
  };
  /// A strong write passes on the fences that come before it, and all that the flag held before.
  struct Link {
    uint32_t fence, earlier;
  };
  struct Observation {
    Event read;
    uint32_t link;
  };
  struct ClusterRecord {
    uint64_t index;
    uint32_t start;
    std::vector<Observation> observations;
  };
  struct WarpRecord {
    std::vector<std::pair<Event, VectorClock>> fences;
    uint32_t published = none;
    std::optional<Event> first_strong_read;
    std::set<uint32_t> observed;
    /// Filled only when an access meets one of an earlier cluster.
    std::set<uint32_t> followed;
    std::map<uint32_t, VectorClock> known;
  };

  /// For reads and strong writes, and for plain writes.
  std::optional<Event> share(Event access, Place place, uint32_t size, bool unchanged);
  std::optional<Event> overwrite(Event access, Place place, uint32_t size, bool unchanged);
  /// Beside the latest access, a cell keeps the one that later ones are likeliest to race with.
  int worth_of(Event earlier, Event latest) const;
  uint32_t position_of(Event event) const;
  Shadow& page_of(Place place);
  bool races(Event earlier, Event later);
  bool is_before(Event earlier, Event later) const;
  bool has_come_across(Event earlier, Event later);
  void catch_up(Event now);

  Ordering& ordering_;
  std::unordered_map<uintptr_t, Shadow> pages_;
  std::pair<uintptr_t, Shadow*> last_page_;
  std::vector<ClusterRecord> clusters_;
  std::vector<WarpRecord> warps_;
  std::vector<Fence> fences_;
  std::vector<Link> links_;
  std::unordered_map<Place, uint32_t> flags_;  ///< the latest link of each
};

}  // namespace attnlab::emulator
