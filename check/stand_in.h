// A kernel that refuses a dim or a page size would lose every combination that the suite put on
// that variant. So such a trial runs again on the nearest variant that the kernel takes.
#pragma once

#include <map>

#include "check/suite/scope.h"

namespace attnlab::conformance {

/// The first common dim that the subject does not refuse.
int64_t find_usual_dim(Subject& subject, const Scope& scope);

class StandIns {
 public:
  StandIns(Subject& subject, const Scope& scope) : subject_(subject), scope_(scope) {}

  /// Absent if the lengths were the reason for the refusal, or nothing near the trial is taken.
  std::optional<Trial> for_refused(const Trial& trial);

 private:
  using Changes = std::vector<std::function<void(Trial&)>>;

  bool takes(Trial trial);
  Changes find_changes(const Trial& trial);

  Subject& subject_;
  const Scope& scope_;
  std::map<std::string, Changes> known_;
};

}  // namespace attnlab::conformance
