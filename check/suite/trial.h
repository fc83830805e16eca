// The recipe for a case. It is small, so a failure can be shrunk by changing it and trying again.
#pragma once

#include "check/conventions.h"
#include "core/attention/terms.h"
#include "core/run/executor.h"

namespace attnlab::conformance {

enum class Scores {
  equal,
  normal,
  /// A few keys near the edges and in between take most of the weight. However long the row, a
  /// wrong q, k, head or scale then moves its output by about as much as a value.
  focused,
  early_spike,   ///< the same, with two keys far above the rest
  late_spike,    ///< likewise
  hidden_spike,  ///< likewise, where the mask hides them
  rising,        ///< steadily, by 120 over the cached keys, and by little from one tile to the next
  sink_key,      ///< one key with a value near 0, over many whose weights are tiny
  high,          ///< equal, and far past where exp overflows
  low,           ///< equal, and below the constants that stand in for -inf in careless masks
  /// Equal within each row, and from row to row in turns low, high and ordinary. So one probe tests
  /// all three.
  by_row,
};

inline constexpr size_t kinds_of_scores = static_cast<size_t>(Scores::by_row) + 1;

enum class Values {
  probe,   ///< see probe.h; it needs equal scores
  mixed,   ///< of either sign, and never near 0
  steady,  ///< of one sign in each channel, so that a long row's output is not small
  large,   ///< like steady, but near 1000, so that their sum overflows f16
  huge,    ///< like mixed, but they overflow f16 themselves, and so do q or k
};

/// Of head terms whose usual values are a standard, as ALiBi's slopes are. With `zero` a kernel
/// takes the term's path, yet the data may be whatever it is without the term.
enum class Slopes { usual, steep, zero };

/// A second run that should give the same bits: unchanged, with the pages in another order, or with
/// each request in a batch of its own.
enum class Twin { none, repeat, page_order, alone };

/// What lists of keys look like.
struct ListStyle {
  /// Where the entries of -1 lie.
  enum class Padding {
    by_row,  ///< each of the next four in turns
    last,
    first,  ///< three quarters of the list, so that its first tiles hold no key
    inside,
    alone,  ///< every other list holds nothing else
    none,   ///< the lists are as short as that takes
  };

  Padding padding = Padding::by_row;
  bool shuffled = true;
  bool past_rules = true;  ///< they also name keys that another rule hides
};

/// A chunk that takes any trial in one step.
inline constexpr int64_t whole_chunk = 1 << 20;

struct Trial {
  Layer layer;  ///< without its head terms
  std::vector<Lengths> sequences;
  Scores scores = Scores::focused;
  Values values = Values::mixed;
  Features generated = 0;         ///< the head terms and query terms that it has
  Features per_head = 0;          ///< the query terms that differ from head to head
  Slopes slopes = Slopes::usual;  ///< in a probe, steep ones are 0 too
  /// Its cache's filler is also the poison for the keys left of the window.
  RunOptions run{.chunk = whole_chunk};
  Twin twin = Twin::none;
  int64_t seed = 0;
  Conventions conventions;  ///< of the subject
  ListStyle lists;

  bool has(const Term& term) const { return (generated & term.feature) != 0; }
  /// Whether `slopes` would change its data.
  bool has_standard_term() const;
  /// Whether the term is 0 for every head.
  bool zeroes(const HeadTerm& row) const;
  /// Whether a head term or a query term weighs its keys unequally.
  bool adds_to_scores() const;
  bool has_lists() const { return layer.drawn.top_k || layer.drawn.extra_ratio; }
  int64_t longest_kv_len() const;
  /// The most keys that the first or the last query of a sequence sees.
  int64_t most_visible_keys() const;
  /// What a subject must declare to be given it.
  Features features() const;
  /// Whether the term is on and, if it shapes the mask, changes it at these lengths.
  bool is_in_effect(const ScalarTerm& row) const;
  /// Those of `features` that can change its result.
  Features features_in_effect() const;
};

inline Trial with_data(Trial trial, Scores scores, Values values) {
  trial.scores = scores;
  trial.values = values;
  return trial;
}

inline Trial with_slopes(Trial trial, Slopes slopes) {
  trial.slopes = slopes;
  return trial;
}

inline Trial as_probe(const Trial& trial) { return with_data(trial, Scores::equal, Values::probe); }

/// The trial with what compilers specialise on taken from another.
inline Trial on_variant(Trial trial, const Trial& variant) {
  trial.layer = variant.layer;
  trial.generated = variant.generated;
  trial.per_head = variant.per_head;
  trial.run.cache.page_size = variant.run.cache.page_size;
  return trial;
}

/// A probe with scores by row, if its formats and options allow those.
Trial as_probe_by_row(const Trial& trial);

/// False for data that right code cannot take in the trial's formats, or on which its rounding
/// would hide a fault.
bool has_fitting_data(const Trial& trial);

Case make_case(const Trial& trial);

/// The part of make_case that gives it the lists, the tree and the spans of Layer::drawn.
void add_drawn_terms(Case& item, const Trial& trial);
/// False for a tree or spans that the trial's other options rule out, or leave with no meaning.
bool has_fitting_drawn_terms(const Trial& trial);

/// The size of its marks, if its case is a probe.
std::optional<double> probe_mark_of(const Trial& trial);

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
/// The same for a contract.
std::string describe_options(const Contract& contract);
/// What compilers specialise on: the layer, its tensors and the page size.
std::string describe_variant(const Trial& trial);

}  // namespace attnlab::conformance
