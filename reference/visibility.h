// The mask, written as docs/semantics.md states it. No kernel or cache may use this.
#pragma once

#include <limits>

#include "reference/sequence_data.h"

namespace attnlab {

/// Whether the query at position `p` sees the key at position `j` (j >= 0), before any tensor but
/// the spans.
inline bool is_visible(const Spec& spec, int64_t p, int64_t j, bool in_one_span = false) {
  const bool both_in_prefix = p >= 0 && p < spec.prefix && j < spec.prefix;
  if (spec.causal && j > p && !both_in_prefix && !in_one_span) return false;
  if (spec.window && p - j >= *spec.window && j >= spec.sink_tokens) return false;
  if (spec.lookahead && j - p > *spec.lookahead) return false;
  // A negative position lies in a negative block, which holds no key.
  return !spec.local_block || (p >= 0 && j / *spec.local_block == p / *spec.local_block);
}

/// What one query sees in one head. Keys are numbered as in SequenceData.
class QueryView {
 public:
  static constexpr double hidden = -std::numeric_limits<double>::infinity();

  /// `row` is the query's position unless it is in a tree. The layer and the data must outlive
  /// this.
  QueryView(const Layer& layer, const SequenceData& data, int64_t row, int64_t head);

  /// What is added to the key's score, apart from ALiBi; -inf if the key is hidden.
  double bias(int64_t key) const {
    if (key >= data_.kv_len) return is_listed(key) ? 0 : hidden;
    const std::optional<int64_t> place = place_of(key);
    if (!place || !is_visible(layer_.spec, position_, *place, span_.contains(*place)))
      return hidden;
    if (data_.list && !is_listed(key)) return hidden;
    return data_.bias ? data_.bias(row_, head_, key) : 0;
  }

  /// For ALiBi, to a key that it sees.
  int64_t distance(int64_t key) const {
    return key >= data_.kv_len ? 0 : std::abs(position_ - place_of(key).value_or(position_));
  }

  /// Whether its list, or its list of extra keys, names the key.
  bool is_listed(int64_t key) const;
  /// In rising order, all the keys that it sees.
  std::vector<int64_t> keys() const;

 private:
  /// A key's position. Absent for a draft that is not on the query's path.
  std::optional<int64_t> place_of(int64_t key) const {
    if (depths_.empty() || key < data_.first_draft) return key;
    const int64_t draft = key - data_.first_draft;
    if (draft >= std::ssize(depths_) || depths_[draft] < 0) return std::nullopt;
    return data_.first_draft + depths_[draft];
  }

  const Layer& layer_;
  const SequenceData& data_;
  int64_t row_, head_, position_;
  Span span_;
  std::vector<int64_t> depths_;  ///< of each draft on its path, and -1 for the others
  std::vector<int64_t> entries_, extra_entries_;  ///< sorted, and without padding
};

}  // namespace attnlab
