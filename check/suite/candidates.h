// Turns choices of classes and values into trials, and finds the plainest in which given classes
// have an effect.
#pragma once

#include "check/suite/budget.h"
#include "check/suite/coverage.h"
#include "check/suite/factors.h"

namespace attnlab::conformance {

/// One factor's setting: a class, numbered through all the factors, and one of its values.
struct Pick {
  int value_class = 0;
  int value = 0;

  bool operator==(const Pick&) const = default;
};

using Picks = std::vector<Pick>;

struct Candidate {
  Picks picks;
  Trial trial;
  double cost = 0;
  std::vector<Presence> presence;  ///< of each factor's class
  Combination active;
};

class CandidateTable {
 public:
  CandidateTable(const Scope& scope, const Budget& budget);

  /// The first is the dtype.
  const std::vector<Factor>& factors() const { return factors_; }
  /// Each factor's first class and value.
  const Picks& plain() const { return plain_; }
  int classes() const { return static_cast<int>(classes_.size()); }
  const std::string& name_of(int value_class) const { return classes_[value_class]->name; }
  int values_in(int value_class) const { return static_cast<int>(turns_[value_class].size()); }
  int factor_of(int value_class) const { return factor_of_[value_class]; }
  const std::vector<int>& factor_of_each_class() const { return factor_of_; }
  bool is_compiled(size_t factor) const { return factors_[factor].kind != Factor::Kind::runtime; }
  bool is_wanted(const Combination& wanted, size_t factor) const;

  /// How often a value was picked.
  int turns(Pick pick) const { return turns_[pick.value_class][pick.value]; }
  void count_turn(const Picks& picks);
  /// A class's values, the least used first.
  std::vector<Pick> turns_of(int value_class) const;

  /// Absent if the picks exclude each other, or the subject does not take them.
  std::optional<Candidate> build(const Picks& picks) const;
  std::optional<Candidate> build_with(Picks picks, Pick pick) const;
  /// The plain candidate with a trial's variant, if there is one.
  std::optional<Candidate> find(const Trial& variant) const;
  /// How well a candidate has the wanted classes: 0 if one is absent, and 1 more for each active.
  int merit(const std::optional<Candidate>& candidate, const Combination& wanted) const;
  /// Changes the factors that others depend on, each time in the cheapest way that helps, until the
  /// wanted classes are as active as they get.
  std::optional<Candidate> activate(Picks picks, const Combination& wanted,
                                    bool keep_variant) const;
  /// The classes on an otherwise plain trial. Absent if they exclude each other.
  std::optional<Candidate> plainest(const Combination& wanted) const;

 private:
  void cheapen(Candidate& best, const Combination& wanted) const;

  const Scope& scope_;
  const Budget& budget_;
  std::vector<Factor> factors_;
  Picks plain_;
  // By class.
  std::vector<const ValueClass*> classes_;
  std::vector<int> factor_of_;
  std::vector<std::vector<int>> turns_;
};

}  // namespace attnlab::conformance
