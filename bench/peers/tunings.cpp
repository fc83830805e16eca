#include "bench/peers/tunings.h"

#include <algorithm>

#include "bench/peers/form.h"

namespace attnlab {
namespace {

/// Queries in one call of a peer. Small blocks waste less on the mask, and large ones on packing.
constexpr std::array query_blocks{128, 64, 256, 32};
/// A form that takes this many times as long as another, with the first block, gets no more.
constexpr double hopeless_ratio = 2;

/// Absent if the peer does not run the point so.
std::optional<double> attend_seconds(Worker& peer, Point point, const Tuning& tuning) try {
  point.run.kernel.tuning = tuning;
  std::optional<double> total;
  for (const auto& [phase, times] : peer.time(point, {.repeats = 2})) {
    if (phase != name_of(Phase::append)) total = total.value_or(0) + std::ranges::min(times);
  }
  return total;
} catch (const KernelFailure&) {
  return 0;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

std::multimap<double, Tuning> rank_tunings(Worker& peer, const Point& point) {
  std::multimap<double, Tuning> ranked;
  const auto rank = [&](const Tuning& tuning) {
    if (const auto seconds = attend_seconds(peer, point, tuning)) ranked.emplace(*seconds, tuning);
  };
  const int64_t queries = std::min(point.prompt, point.run.chunk);
  for (const std::string form : choices(peers::Form{})) {
    Tuning tuning{{"form", form}};
    if (queries > std::ranges::min(query_blocks) && form != to_text(peers::Form::whole))
      tuning["block"] = to_text(query_blocks.front());
    rank(tuning);
  }
  const std::vector<std::pair<double, Tuning>> forms(ranked.upper_bound(0), ranked.end());
  for (auto [seconds, tuning] : forms) {
    if (!tuning.contains("block") || seconds > hopeless_ratio * forms.front().first) continue;
    for (const int block : std::span(query_blocks).subspan(1)) {
      tuning["block"] = to_text(block);
      if (std::min<int64_t>(block, queries) != std::min<int64_t>(query_blocks.front(), queries))
        rank(tuning);
    }
  }
  return ranked;
}

}  // namespace attnlab
