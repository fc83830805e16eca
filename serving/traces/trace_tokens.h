#pragma once

#include "core/attention/seeded_tokens.h"
#include "serving/traces/trace.h"

namespace attnlab {

/// Seeded data that is the same wherever a trace says that two requests have the same tokens: in a
/// shared prefix and in a session. It differs everywhere else, so a wrong reuse shows.
class TraceTokens final : public TokenSource {
 public:
  /// `trace` must outlive this.
  TraceTokens(const Layer& layer, const Trace& trace, int64_t seed)
      : trace_(trace), seeded_(layer, seed) {}

  const std::byte* query(RequestId request, int64_t position) const override {
    return seeded_.query(content(request, position), position);
  }
  const std::byte* key(RequestId request, int64_t position) const override {
    return seeded_.key(content(request, position), position);
  }
  const std::byte* value(RequestId request, int64_t position) const override {
    return seeded_.value(content(request, position), position);
  }
  QueryExtents extents(int64_t longest) const override { return seeded_.extents(longest); }
  const std::byte* term_row(const QueryTerm& row, Extent extent, RequestId request,
                            int64_t position) const override {
    return seeded_.term_row(row, extent, request, position);
  }
  int64_t extra_len(RequestId request, int64_t kv_len) const override {
    return seeded_.extra_len(request, kv_len);
  }
  const std::byte* extra_vectors(Side side, RequestId request, int64_t index) const override {
    return seeded_.extra_vectors(side, request, index);
  }

 private:
  /// Sessions, prefixes and requests each have a third of the numbers.
  int64_t content(RequestId id, int64_t position) const {
    const Request& request = trace_[id];
    if (request.session) return 3 * *request.session;
    const int64_t index = position / tokens_per_prefix_id;
    const bool in_prefix =
        position < request.prompt_tokens && index < std::ssize(request.prefix_ids);
    return in_prefix ? 3 * request.prefix_ids[index] + 1 : 3 * id + 2;
  }

  const Trace& trace_;
  SeededTokens seeded_;
};

}  // namespace attnlab
