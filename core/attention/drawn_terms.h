// The tensors that Layer::drawn asks for, as sweeps draw them.
#pragma once

#include "core/attention/terms.h"

namespace attnlab {

/// For requests of up to `longest` keys.
QueryExtents drawn_extents(const Layer& layer, int64_t longest);

/// Of a request with so many keys.
int64_t drawn_extra_len(const Layer& layer, int64_t kv_len);

/// The entries of a list that name a key which the query at `position` sees by its other rules.
class VisibleEntries {
 public:
  VisibleEntries(const Layer& layer, int64_t kv_len, int64_t position);
  explicit VisibleEntries(int64_t count) : recent_{0, count} {}

  int64_t size() const { return sinks_.size() + recent_.size(); }
  bool contains(int64_t entry) const { return sinks_.contains(entry) || recent_.contains(entry); }
  Span recent() const { return recent_; }
  /// Fills `list`, which is no longer than size(), with distinct ones in rising order.
  void draw(Random& random, std::span<int32_t> list) const;

 private:
  Span sinks_, recent_;
};

/// A query's row of a term that is not by key. `drafts` are the positions of a tree's queries.
void draw_row(const Layer& layer, const QueryTerm& row, Extent extent, Random random,
              int64_t position, Span drafts, std::span<int32_t> entries);

/// About how many keys a query sees that would see `visible` without these tensors.
int64_t keys_with_drawn_terms(const Layer& layer, int64_t position, int64_t visible);

}  // namespace attnlab
