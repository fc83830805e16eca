#pragma once

#include <map>

#include "reference/expected.h"

namespace attnlab {

/// The cache that others are compared with: every request keeps a list of all its keys. It takes
/// the same steps as an Executor, and answers with the oracle.
class PlainCache {
 public:
  explicit PlainCache(Layer layer) : layer_(std::move(layer)) {}

  /// One result for each Work of the step.
  std::vector<Expected> run(std::span<const Work> step, const TokenSource& tokens,
                            Tolerance tolerance = Tolerance::strict);

  /// A request's keys and values as they were appended, with the queries of `tokens`.
  SequenceData data(RequestId request, const TokenSource& tokens) const;

  void release(RequestId request) { requests_.erase(request); }
  void fork(RequestId source, RequestId copy) { requests_[copy] = requests_.at(source); }
  void rollback(RequestId request, int64_t tokens) {
    requests_.at(request).resize(length(request) - tokens);
  }
  int64_t length(RequestId request) const;

 private:
  struct Token {
    std::vector<double> key;    ///< [kv_heads, head_dim]
    std::vector<double> value;  ///< [kv_heads, v_dim]
  };

  Layer layer_;
  std::map<RequestId, std::vector<Token>> requests_;
};

}  // namespace attnlab
