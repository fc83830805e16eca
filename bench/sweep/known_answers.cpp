#include "bench/sweep/known_answers.h"

namespace attnlab {
namespace {

constexpr size_t most_values = 4 << 20;  ///< of `out`; with their bounds they take 64 MiB

Expected token_of(const Expected& all, size_t token, size_t tokens) {
  Expected one{.q_heads = all.q_heads, .v_dim = all.v_dim};
  for (const auto field : Expected::fields) {
    const size_t count = (all.*field).size() / tokens;
    const auto part = std::span(all.*field).subspan(token * count, count);
    (one.*field).assign(part.begin(), part.end());
  }
  return one;
}

}  // namespace

Expected KnownAnswers::find_or_ask(const std::string& source, std::span<const int64_t> positions,
                                   const Oracle& oracle) {
  std::map<int64_t, Expected>& known = by_source_[source];
  std::vector<int64_t> missing;
  for (const int64_t position : positions) {
    if (!known.contains(position)) missing.push_back(position);
  }
  if (!missing.empty()) {
    if (values_ > most_values) return oracle(positions);
    const Expected fresh = oracle(missing);
    values_ += fresh.out.size();
    for (size_t i = 0; i < missing.size(); ++i)
      known[missing[i]] = token_of(fresh, i, missing.size());
  }
  Expected all = known.at(positions.front());
  for (const int64_t position : positions.subspan(1)) all.append(known.at(position));
  return all;
}

}  // namespace attnlab
