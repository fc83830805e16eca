// The scores that a trial's data is to give. One channel of q and k sets each key's offset,
// and the others add noise to it.
#pragma once

#include "check/suite/trial.h"

namespace attnlab::conformance {

struct ScorePlan {
  double noise = 0;          ///< the standard deviation that the other channels add to a score
  double first_channel = 0;  ///< of q
  /// Rows of q take these factors in turns: one on the first channel, and one on the noise.
  struct Boost {
    double offset = 1, noise = 1;
  };
  std::vector<Boost> boosts{{}};
  std::vector<double> offsets;     ///< for each row of k
  std::vector<int64_t> sink_keys;  ///< rows of k
  /// What the heads' sink logits weigh, in turns: as a rule about the lse of the longest sequence's
  /// last query.
  std::vector<double> lses{0};
};

ScorePlan plan_scores(const Trial& trial);

/// Whether any of the trial's numbers pass through a format that ends at `largest` or below.
bool has_format_within(const Trial& trial, double largest);
bool has_narrow_sums(const Trial& trial);

}  // namespace attnlab::conformance
