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
