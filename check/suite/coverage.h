// Which combinations of classes have met in some trial.
#pragma once

#include <cstddef>
#include <vector>

namespace attnlab::conformance {

/// Numbers that each stand for a class of some factor, in rising order.
using Combination = std::vector<int>;

/// Every choice of `size` classes, from 1 to 3, that takes no two from one factor. Classes are
/// numbered through, factor after factor.
std::vector<Combination> all_combinations(const std::vector<int>& factor_of_class, int size);

class Coverage {
 public:
  /// Of combinations of `size` classes, from 1 to 3.
  Coverage(int classes, int size);

  bool has(const Combination& combination) const { return count_new(combination) == 0; }
  /// How many of the combinations within these classes have not met yet.
  int count_new(const Combination& classes) const;
  /// The same, for those that `joiner` would form with them. It may lie anywhere in their order.
  int count_new_with(const Combination& classes, int joiner) const;
  void add(const Combination& classes);

 private:
  template <class Visit>
  void for_each_within(const Combination& classes, int size, const Visit& visit) const;

  size_t classes_;
  int size_;
  /// By up to three classes, with any one of them first.
  std::vector<char> met_;
};

}  // namespace attnlab::conformance
