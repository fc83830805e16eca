// What a check did not get to judge.
#pragma once

#include <map>

#include "check/report.h"
#include "check/suite/suite.h"

namespace attnlab::conformance {

/// One for each cause of skipped results.
std::vector<Gap> gaps_of_skips(const std::vector<const Judgement*>& skipped);
std::vector<Gap> gaps_of_skips(const Report& report);

class GapLedger {
 public:
  explicit GapLedger(const Scope& scope) : scope_(scope) {}

  void record(const SuiteEntry& entry, const Judgement& judgement);

  /// Whether any judged result came with an lse.
  bool saw_lse() const { return saw_lse_; }

  /// Those that the recorded cases leave.
  std::vector<Gap> of_refusals() const;
  /// Those that remain after the whole suite has run.
  std::vector<Gap> of_design(const Suite& suite) const;

 private:
  /// A feature or an operation, or an axis with one of its values.
  using Topic = std::pair<std::string, std::string>;
  struct Standing {
    bool judged = false;
    std::string refusal;
  };
  struct Skip {
    std::vector<Topic> topics;
    Judgement judgement;
  };

  std::vector<Topic> topics_of(const SuiteEntry& entry) const;
  /// Empty unless the subject refused every case of the topic, for a reason that concerns it.
  std::string refusal_of(const Topic& topic) const;
  std::vector<Gap> of_listed_values() const;

  const Scope& scope_;
  std::map<Topic, Standing> topics_;
  std::vector<Skip> skips_;
  bool saw_lse_ = false;
};

}  // namespace attnlab::conformance
