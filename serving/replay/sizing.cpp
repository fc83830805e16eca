#include "serving/replay/replay.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/support/integer.h"

namespace attnlab {
namespace {

/// Bounds the bookkeeping, at 8 bytes a page.
constexpr int64_t max_pool_pages = int64_t{1} << 26;

struct Need {
  int64_t least_pages = 0;
  int64_t most_pages = 0;  ///< with those that it keeps for reuse
  int64_t length = 0;
};

/// Of the requests that are not too long for any cache, the largest first.
std::vector<Need> needs_of(const ReplaySetting& setting, const Trace& trace) {
  const CacheOptions& cache = setting.point.run.cache;
  const int64_t chunk = setting.serving.scheduler.largest_chunk();
  std::vector<Need> needs;
  for (const Request& request : trace) {
    const Capacity alone{.length = request.most_keys(), .chunk = chunk};
    if (alone.length > max_request_tokens) continue;
    const int64_t least = pages_per_request(setting.point.layer.spec, cache, alone);
    const bool outlasts_window = cache.kind == CacheKind::paged && !request.prefix_ids.empty();
    needs.push_back(
        {least, outlasts_window ? pages_per_request({}, cache, alone) : least, alone.length});
  }
  std::ranges::sort(needs, std::greater{}, &Need::most_pages);
  return needs;
}

int64_t most_resident(const ServingOptions& serving, const Trace& trace) {
  const int64_t caches = serving.max_caches.value_or(max_position);
  const bool some_stay = std::ranges::any_of(
      trace, [](const Request& request) { return request.session || !request.prefix_ids.empty(); });
  return some_stay ? caches : std::min(caches, serving.scheduler.max_batch);
}

}  // namespace

int64_t page_bytes(const Point& point) {
  return checked_product(
      {point.run.cache.page_size, static_cast<int64_t>(kv_bytes_per_token(point.layer))});
}

Capacity capacity_for(const ReplaySetting& setting, const Trace& trace, int64_t default_bytes) {
  const ServingOptions& serving = setting.serving;
  const CacheOptions& cache = setting.point.run.cache;
  const int64_t bytes = serving.memory ? serving.memory->count / serving.num_layers : default_bytes;
  const int64_t pool = std::min(bytes / page_bytes(setting.point), max_pool_pages);
  std::vector<Need> needs = needs_of(setting, trace);
  const auto is_refused = [&](const Need& need) { return need.least_pages > pool; };
  // A refusal names the size of the pool, so the pool must then be whole.
  const int64_t floor = std::erase_if(needs, is_refused) > 0 ? pool : 0;
  Capacity capacity{.length = floor * cache.page_size,
                    .chunk = serving.scheduler.largest_chunk(),
                    .pages = floor};
  if (needs.empty()) return capacity;

  const int64_t resident = std::min<int64_t>(most_resident(serving, trace), std::ssize(needs));
  const int64_t fillable =
      std::transform_reduce(needs.begin(), needs.begin() + resident, int64_t{0}, std::plus{},
                            [](const Need& need) { return need.most_pages; });
  capacity.length = std::ranges::max(needs, {}, &Need::length).length;
  capacity.requests = std::min(resident, pool / std::max<int64_t>(1, needs.front().most_pages));
  capacity.pages = std::clamp(fillable, floor, pool);
  return capacity;
}

Effort rough_effort(const ReplaySetting& setting, const Request& request) {
  if (request.prompt_tokens == 0 || request.most_keys() > max_request_tokens) return {};
  Point point = setting.point;
  point.prompt = request.prompt_tokens;
  point.decode = request.most_keys() - request.prompt_tokens;
  Effort effort = rough_effort(point, Phase::prefill);
  return effort += rough_effort(point, Phase::decode);
}

int64_t affordable_requests(const ReplaySetting& setting, const Trace& trace) {
  struct Speed {
    double flops, kv_bytes, tokens;  ///< a second; staging a token takes the host's time
  };
  // In the order of DeviceKind.
  constexpr std::array<Speed, 3> speeds{{{3e11, 2e10, 2e5}, {1e14, 1e12, 1e5}, {2e9, 1e8, 1e3}}};
  const DeviceKind device = setting.point.kernel.device.value_or(DeviceKind::cpu);
  const Speed& speed = speeds.at(static_cast<size_t>(device));
  double seconds_left = 30;
  int64_t count = 0;
  for (; count < std::ssize(trace); ++count) {
    const Effort effort = rough_effort(setting, trace[count]);
    if (effort.flops == 0) continue;
    seconds_left -= effort.flops / speed.flops + effort.kv_bytes / speed.kv_bytes +
                    static_cast<double>(trace[count].most_keys()) / speed.tokens;
    if (seconds_left < 0) break;
  }
  return std::max<int64_t>(count, 1);
}

}  // namespace attnlab
