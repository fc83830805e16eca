#pragma once

#include <set>
#include <unordered_map>
#include <vector>

#include "core/attention/step.h"

namespace attnlab {

/// A prompt's content: an id for each block of tokens. Prompts agree for as long as their ids do.
/// With blocks of one token, these are the token ids.
using PrefixIds = std::vector<int64_t>;

/// Finds the requests whose prompts start like a given one. It keeps the prompts in dictionary
/// order, in which the longest common prefixes lie next to each other.
class PrefixIndex {
 public:
  struct Match {
    RequestId request = 0;
    int64_t blocks = 0;  ///< in common; at least 1
  };

  void insert(RequestId request, PrefixIds blocks);
  /// The request need not be there.
  void erase(RequestId request);

  /// The nearest few prompts before and after this one in dictionary order. One is not enough,
  /// since the best match may have dropped its keys.
  std::vector<Match> nearest(const PrefixIds& blocks) const;

 private:
  using Prompts = std::set<std::pair<PrefixIds, RequestId>>;

  Prompts prompts_;
  std::unordered_map<RequestId, Prompts::const_iterator> places_;
};

}  // namespace attnlab
