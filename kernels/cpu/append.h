#pragma once

#include <vector>

#include "core/problem.h"
#include "kernels/cpu/span.h"

namespace attnlab::cpu {

/// Copies a step's new keys and values into their pages.
class Appender {
 public:
  /// The problem must outlive the appender.
  explicit Appender(const Problem& problem);

  void run(const Buffers& buffers) const;

 private:
  struct Run {
    int64_t sequence = 0;
    Span keys;
  };

  const Problem& problem_;
  std::vector<Run> runs_;
};

}  // namespace attnlab::cpu
