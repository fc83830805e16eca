// The faults of a launch: each distinct site once, but for those that are waived.
#pragma once

#include <map>
#include <set>
#include <tuple>

#include "emulator/machine/launch.h"

namespace attnlab::emulator {

class FaultLog {
 public:
  /// A fault's instructions. They are the same unless it lies between two accesses.
  struct Site {
    FaultKind kind;
    uint32_t pc, other_pc;

    auto operator<=>(const Site&) const = default;
  };

  FaultLog(const Launch& launch, size_t most) : launch_(launch), most_(most) {}

  bool is_waived(Site site);
  /// Whether no fault of this kind has yet been at these lines of source.
  bool is_first_at(Site site);
  /// Throws the Fault once there are `most`.
  void add(FaultReport report);
  [[noreturn]] void add_last(FaultReport report);
  void throw_if_any() const;
  /// Call before each global race is reported. An update is a load and a later instruction's
  /// store, within a cluster.
  void note_race(Site site, bool is_update) { has_other_races_ |= !is_update && !is_waived(site); }
  /// Whether there are faults, and all are races of updates.
  bool has_only_updates() const;

 private:
  bool lies_at_waived_line(uint32_t pc) const;

  const Launch& launch_;
  size_t most_;
  std::map<uint32_t, bool> waived_;
  std::set<Site> sites_;
  bool has_other_races_ = false;
  std::set<std::pair<FaultKind, std::set<std::string>>> lines_;
  std::vector<FaultReport> reports_;
};

}  // namespace attnlab::emulator
