#pragma once

#include <vector>

#include "kernels/cpu/targets.h"

namespace attnlab::cpu {

/// Copies or converts a step's new keys and values into their pages.
class Appender {
 public:
  /// The problem must outlive the appender.
  Appender(const Problem& problem, ConvertRow convert);

  void run(const Buffers& buffers) const;

 private:
  struct Run {
    int64_t sequence = 0;
    Span keys;
  };

  const Problem& problem_;
  ConvertRow convert_;  ///< null if rows are copied
  std::vector<Run> runs_;
};

}  // namespace attnlab::cpu
