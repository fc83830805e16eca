// Spares the oracle where a step gives, bit for bit, an output that it has judged already.
#pragma once

#include <unordered_map>

#include "bench/sweep/verify.h"

namespace attnlab {

struct StepVerdict {
  Verification attend;
  Verification append;
};

class VerdictCache {
 public:
  /// `step` names all that the verdict depends on, but for the output.
  StepVerdict find_or_judge(std::string_view step, const Output& output,
                            const std::function<StepVerdict()>& judge);

 private:
  std::unordered_map<uint64_t, StepVerdict> verdicts_;
};

}  // namespace attnlab
