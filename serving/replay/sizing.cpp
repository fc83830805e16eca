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

Need need_of(const ReplaySetting& setting, const Request& request) {
  const CacheOptions& cache = setting.point.run.cache;
  const Capacity alone{.length = request.most_keys(),
                       .chunk = setting.serving.scheduler.largest_chunk()};
  const int64_t least = pages_per_request(setting.point.layer.spec, cache, alone);
  const bool outlasts_window = cache.kind == CacheKind::paged && !request.prefix_ids.empty();
  return {least, outlasts_window ? pages_per_request({}, cache, alone) : least, alone.length};
}

/// Of the requests that are not too long for any cache, the largest first.
std::vector<Need> needs_of(const ReplaySetting& setting, const Trace& trace) {
  std::vector<Need> needs;
  for (const Request& request : trace) {
    if (request.most_keys() <= max_request_tokens) needs.push_back(need_of(setting, request));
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

/// Of at most `most_pages`.
Capacity capacity_for(const ReplaySetting& setting, const Trace& trace, int64_t most_pages) {
  const ServingOptions& serving = setting.serving;
  const CacheOptions& cache = setting.point.run.cache;
  const int64_t pool = std::min(most_pages, max_pool_pages);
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

int64_t page_bytes(const ReplaySetting& setting, const Pool& pool) {
  return checked_product({setting.point.run.cache.page_size, pool.token_bytes});
}

/// Of pages in a pool, or of states.
struct Demand {
  int64_t unit_bytes = 0;
  int64_t least = 0;  ///< for any one request
  int64_t most = 0;   ///< that the trace can fill
};

/// Without the requests that would not fit in the memory even alone.
Trace servable(const ReplaySetting& setting, Trace trace) {
  std::vector<ReplaySetting> alike;
  for (const Pool& pool : setting.footprint.pools) alike.push_back(keeping_like(setting, pool));
  std::erase_if(trace, [&](const Request& request) {
    if (request.most_keys() > max_request_tokens) return true;
    int64_t bytes = setting.footprint.state_bytes;
    for (size_t index = 0; index < alike.size(); ++index) {
      const int64_t page = page_bytes(setting, setting.footprint.pools[index]);
      bytes =
          checked_sum({bytes, checked_product({need_of(alike[index], request).least_pages, page})});
    }
    return bytes > setting.serving.memory.value().count;
  });
  return trace;
}

/// One for each pool, and last that for states.
std::vector<Demand> demands_of(const ReplaySetting& setting, const Trace& trace) {
  std::vector<Demand> demands;
  for (const Pool& pool : setting.footprint.pools) {
    const ReplaySetting alike = keeping_like(setting, pool);
    Demand demand{.unit_bytes = page_bytes(setting, pool),
                  .most = capacity_for(alike, trace, max_pool_pages).pages.value()};
    for (const Need& need : needs_of(alike, trace))
      demand.least = std::max(demand.least, need.least_pages);
    demands.push_back(demand);
  }
  const int64_t requests =
      std::min<int64_t>(most_resident(setting.serving, trace), std::ssize(trace));
  demands.push_back({setting.footprint.state_bytes, 1, std::max<int64_t>(requests, 1)});
  return demands;
}

/// Each gets its least, and the same share of the rest of what it could fill.
std::vector<int64_t> grants_for(std::span<const Demand> demands, int64_t memory) {
  auto spare = static_cast<double>(memory);
  double wanted = 0;
  for (const auto& [unit_bytes, least, most] : demands) {
    spare -= static_cast<double>(unit_bytes) * static_cast<double>(least);
    wanted += static_cast<double>(unit_bytes) * static_cast<double>(most - least);
  }
  const double share = std::clamp(spare / std::max(wanted, 1.0), 0.0, 1.0);
  std::vector<int64_t> grants;
  for (const Demand& demand : demands)
    grants.push_back(demand.least +
                     static_cast<int64_t>(share * static_cast<double>(demand.most - demand.least)));
  return grants;
}

/// What rounding leaves goes to the pool that keeps every token, or else to the last.
MemoryPlan share_memory(ReplaySetting setting, const Trace& trace) {
  const std::vector<Pool>& pools = setting.footprint.pools;
  int64_t left = setting.serving.memory.value().count;
  const std::vector<int64_t> grants =
      grants_for(demands_of(setting, servable(setting, trace)), left);
  if (const int64_t state = setting.footprint.state_bytes; state > 0) {
    setting.serving.max_caches = grants.back();
    left -= std::min(left, checked_product({grants.back(), state}));
  }
  MemoryPlan plan{std::vector<Capacity>(pools.size()), setting.serving.max_caches};
  const auto allot = [&](size_t index, int64_t pages) {
    const int64_t page = page_bytes(setting, pools[index]);
    plan.capacities[index] =
        capacity_for(keeping_like(setting, pools[index]), trace, std::min(pages, left / page));
    left -= plan.capacities[index].pages.value() * page;
  };
  const auto keeps_all = [](const Pool& pool) { return !pool.window && !pool.local_block; };
  const size_t last = std::find_if(pools.begin(), pools.end() - 1, keeps_all) - pools.begin();
  for (size_t index = 0; index < pools.size(); ++index) {
    if (index != last) allot(index, grants[index]);
  }
  allot(last, max_pool_pages);
  return plan;
}

}  // namespace

int64_t page_bytes(const Point& point) {
  return checked_product({point.run.cache.page_size, token_bytes(point.layer)});
}

ReplaySetting keeping_like(ReplaySetting setting, const Pool& pool) {
  Point& point = setting.point;
  point.layer.spec.window = pool.window;
  point.layer.spec.local_block = pool.local_block;
  point.layer.spec.sink_tokens = pool.sink_tokens;
  if (point.lacks_window()) point.run.cache.kind = CacheKind::contiguous;
  return setting;
}

MemoryPlan plan_memory(const ReplaySetting& setting, const Trace& trace, int64_t default_bytes) {
  if (setting.serving.memory) return share_memory(setting, trace);
  MemoryPlan plan{.max_caches = setting.serving.max_caches};
  for (const Pool& pool : setting.footprint.pools) {
    const int64_t pages =
        plan.capacities.empty() ? default_bytes / page_bytes(setting.point) : max_pool_pages;
    plan.capacities.push_back(capacity_for(keeping_like(setting, pool), trace, pages));
  }
  return plan;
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
