// The recipe for a case. It is small, so a failure can be shrunk by changing it and trying again.
#pragma once

#include "core/attention/terms.h"
#include "core/run/executor.h"

namespace attnlab::conformance {

enum class Scores {
  equal,
  normal,  ///< with a standard deviation of 1
  sharp,   ///< a few keys take all the weight
  high,    ///< far past where exp overflows
  low,     ///< below the constants that stand in for -inf in careless masks
};

enum class Values {
  probe,   ///< see probe.h; it also takes the noise out of the scores
  mixed,   ///< of either sign, and never near 0
  steady,  ///< of one sign in each channel, so that a long row's output is not small
  large,   ///< like steady, but near 1000, so that their sum overflows f16
};

/// A second run that should give the same bits: unchanged, with the pages in another order, or with
/// each request in a batch of its own.
enum class Twin { none, repeat, page_order, alone };

/// A chunk that takes any trial in one step.
inline constexpr int64_t whole_chunk = 1 << 20;

struct Trial {
  Layer layer;  ///< without its head terms
  std::vector<Lengths> sequences;
  Scores scores = Scores::normal;
  Values values = Values::mixed;
  Features generated = 0;  ///< the head terms and query terms that it has
  Features per_head = 0;   ///< the query terms that differ from head to head
  /// Head terms whose usual values are a standard get their strong ones instead. Other head terms
  /// always do.
  bool unusual_values = false;
  /// Its cache's filler is also the poison for the keys left of the window.
  RunOptions run{.chunk = whole_chunk};
  Twin twin = Twin::none;
  int64_t seed = 0;

  bool has(const Term& term) const { return (generated & term.feature) != 0; }
  /// Whether `unusual_values` would change its data.
  bool has_standard_term() const;
  int64_t longest_kv_len() const;
  /// What a subject must declare to be given it.
  Features features() const;
};

Case make_case(const Trial& trial);

/// Such as "3 queries on 70 keys; window 16; 6/2 heads of dim 64, bf16".
std::string describe(const Case& item);
/// The same, and its data.
std::string describe(const Trial& trial);
/// Such as "paged hnd cache, pages of 16, chunks of 3".
std::string describe(const RunOptions& run);
std::string describe(const Layer& layer);
std::string describe_lengths(const std::vector<Lengths>& sequences);
/// Those that are not at their defaults, each after a comma.
std::string describe_options(const Layer& layer);

}  // namespace attnlab::conformance
