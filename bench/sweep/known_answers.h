// The oracle's results for the queries of one workload, which are the same for all its rivals.
#pragma once

#include <map>

#include "reference/expected.h"

namespace attnlab {

class KnownAnswers {
 public:
  using Oracle = std::function<Expected(std::span<const int64_t> positions)>;

  /// As `oracle(positions)`, which is asked only for the positions that are new. `source` names all
  /// else that its results depend on.
  Expected find_or_ask(const std::string& source, std::span<const int64_t> positions,
                       const Oracle& oracle);

 private:
  std::map<std::string, std::map<int64_t, Expected>> by_source_;
  size_t values_ = 0;
};

}  // namespace attnlab
