#pragma once

#include <functional>
#include <span>

#include "core/attention/token_source.h"

namespace attnlab {

/// One sequence as the oracle reads it: a vector at a time, and only the keys that a query sees.
struct SequenceData {
  using Reader = std::function<void(int64_t position, int64_t head, std::span<double> vector)>;
  /// The entries of a query's list for a query head, with their padding.
  using List = std::function<std::vector<int64_t>(int64_t position, int64_t head)>;

  int64_t kv_len = 0;
  /// Extra key e is read as key kv_len + e.
  Reader query, key, value;
  /// The bias at a query, head and key, with -inf where the mask is false. May be empty.
  std::function<double(int64_t position, int64_t head, int64_t key)> bias;
  List list, extra_list;  ///< may be empty
  int64_t extra_len = 0;
  std::vector<int64_t> parents;  ///< of the drafts; empty if there is no tree
  int64_t first_draft = 0;
  std::vector<Span> spans;
};

/// Keys and values come as the cache stores them: rounded to its format. `layer` and `tokens` must
/// outlive the result.
SequenceData sequence_data(const Layer& layer, const TokenSource& tokens, RequestId request,
                           int64_t kv_len);

/// A query's part of a tensor that is present.
using TermRows = std::function<const std::byte*(const QueryTerm& row, int64_t position)>;

/// Gives the data all but its vectors. `drafts` are the positions of a tree's queries.
void add_query_terms(SequenceData& data, int64_t q_heads, const QueryExtents& extents, Span drafts,
                     const TermRows& rows);

}  // namespace attnlab
