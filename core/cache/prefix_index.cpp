#include "core/cache/prefix_index.h"

#include <algorithm>

namespace attnlab {

void PrefixIndex::insert(RequestId request, PrefixIds blocks) {
  if (!blocks.empty()) places_[request] = prompts_.emplace(std::move(blocks), request).first;
}

void PrefixIndex::erase(RequestId request) {
  if (const auto place = places_.extract(request)) prompts_.erase(place.mapped());
}

std::vector<PrefixIndex::Match> PrefixIndex::nearest(const PrefixIds& blocks) const {
  constexpr int neighbours = 16;
  std::vector<Match> matches;
  const auto walk = [&](auto prompt, const auto& end) {
    for (int taken = 0; taken < neighbours && prompt != end; ++taken, ++prompt) {
      const int64_t common = std::ranges::mismatch(blocks, prompt->first).in1 - blocks.begin();
      if (common == 0) return;
      matches.push_back({prompt->second, common});
    }
  };
  const auto place = prompts_.lower_bound({blocks, INT64_MIN});
  walk(place, prompts_.end());
  walk(std::reverse_iterator(place), prompts_.rend());
  return matches;
}

}  // namespace attnlab
