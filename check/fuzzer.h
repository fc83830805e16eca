// Draws random problems. Where the subject tells what of its code has run, most draws stay near the
// problems that last reached new code.
#pragma once

#include <deque>

#include "check/suite/suite.h"

namespace attnlab::conformance {

class Fuzzer {
 public:
  explicit Fuzzer(const Scope& scope) : scope_(scope) {}

  /// `number` counts from 1. Absent if the subject takes none of the problems that were drawn.
  std::optional<Trial> draw(int64_t number);
  /// Call after a trial has run, with the count of all that is reached so far.
  void learn(const Trial& trial, std::uint64_t reached);

 private:
  std::optional<Trial> near(Trial trial, int64_t number) const;

  const Scope& scope_;
  std::uint64_t reached_ = 0;
  /// Each stands here once for each draw that it has yet to get, the latest first.
  std::deque<Trial> leads_;
};

}  // namespace attnlab::conformance
