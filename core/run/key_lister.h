// The keys that one query sees when tensors choose them, one by one. Kernels, slots and the counts
// of work all ask here. The oracle states the rules for itself.
#pragma once

#include "core/attention/visible_keys.h"
#include "core/run/problem.h"

namespace attnlab {

struct ListedKey {
  int64_t key = 0;       ///< among its sequence's own keys, or its extra ones
  int64_t distance = 0;  ///< from the query, for ALiBi
  bool is_extra = false;
};

/// No query of the sequence lists more, its extra keys included.
int64_t most_listed_keys(const Problem& problem, const Sequence& sequence);

/// It allocates nothing, and leaves a mask or a bias to its caller.
class KeyLister {
 public:
  /// For a row of q. The tensors of `buffers` must be in host memory.
  KeyLister(const Problem& problem, const Buffers& buffers, int64_t sequence, int64_t token);

  /// The positions that the rules on positions let it see.
  Span visible(Segment segment) const { return visible_.at(static_cast<size_t>(segment)); }

  /// Absent if a rule other than the lists hides the key.
  std::optional<int64_t> distance_to(int64_t key) const;

  /// Each writes the keys that a query head sees, and returns their end.
  ListedKey* list_own(int64_t head, ListedKey* to) const;
  ListedKey* list_extra(int64_t head, ListedKey* to) const;

 private:
  std::span<const int32_t> entries(const int32_t* tensor, Extent extent, int64_t head) const;
  ListedKey* list_among(Span keys, ListedKey* to) const;
  /// How many generations the draft lies above the query. Absent if it is no ancestor.
  std::optional<int64_t> steps_up_to(int64_t draft) const;

  const Problem& problem_;
  const Buffers& buffers_;
  const Sequence& sequence_;
  int64_t token_;
  const int32_t* parents_ = nullptr;  ///< the sequence's
  int64_t position_;
  std::array<Span, segments.size()> visible_;
};

}  // namespace attnlab
