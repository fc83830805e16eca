#include "bench/sweep/shard.h"

#include <algorithm>
#include <numeric>
#include <queue>

#include "bench/sweep/workload.h"
#include "core/support/random.h"

namespace attnlab {
namespace {

/// Every release must give a sweep the same id, or it could not finish another's shards. So axes
/// that came after these count only where they are not at their defaults.
constexpr auto original_axes =
    "model,q_heads,kv_heads,head_dim,v_dim,dtype,alibi,sink_logits,causal,prefix,window,"
    "sink_tokens,lookahead,local_block,scale,softcap,kv_dtype,k_scale,v_scale,batch,context,prompt,"
    "decode,kernel,device,threads,tuning,batch_invariant,chunk,cache,layout,page_size,token_pad,"
    "page_pad,k_strides,v_strides";

/// Leaves out the threads, whose default differs between machines.
std::string sweep_id(std::span<const Point> points) {
  const std::vector<std::string> original = split(original_axes, ',');
  int64_t hash = 0;
  for (const Point& point : points) {
    std::vector<std::string> names = original;
    for (const Axis& axis : axes()) {
      const bool is_later = std::ranges::count(original, axis.name) == 0;
      if (is_later && axis.get(point) != axis.get({})) names.push_back(axis.name);
    }
    for (const unsigned char letter :
         row_key(to_settings(point), {&column::threads.name, 1}, names))
      hash = static_cast<int64_t>(Random{hash, letter}.bits());
  }
  return make_id('s', hash);
}

}  // namespace

void from_text(std::string_view text, Shard& shard) {
  const std::string_view divider = text.find('/') != std::string_view::npos ? "/" : " of ";
  const size_t at = text.find(divider);
  if (at == std::string_view::npos) throw BadInput("expected I/N, such as 2/8, got '{}'", text);
  shard = {parse_integer(text.substr(0, at)), parse_integer(text.substr(at + divider.size()))};
  if (shard.index < 1 || shard.index > shard.count) {
    throw BadInput("expected I/N with I from 1 to N, got '{}'", text);
  }
}

std::string to_text(const Shard& shard) {
  return fmt::format("{} of {}", shard.index, shard.count);
}

double rough_cost(const Point& point) {
  Effort effort = rough_effort(point, Phase::prefill);
  effort += rough_effort(point, Phase::decode);
  const double appended = static_cast<double>(point.requests()) *
                          static_cast<double>(point.length()) * kv_bytes_per_token(point.layer);
  return 1 + effort.flops / 5e10 + effort.kv_bytes / 1e10 + appended / 1e9;
}

ShardPlan plan_shard(std::span<const Point> points, Shard shard) {
  shard.count = std::min<int64_t>(shard.count, std::ssize(points));
  // Whole milliseconds, so that no compiler's rounding changes the deal.
  std::vector<int64_t> costs(points.size());
  std::ranges::transform(points, costs.begin(), [](const Point& point) {
    return static_cast<int64_t>(std::min(rough_cost(point), 1e9) * 1000);
  });
  std::vector<size_t> order(points.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return costs[a] > costs[b]; });

  using Load = std::pair<int64_t, int64_t>;  // cost, shard
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (int64_t index = 1; index <= shard.count; ++index) loads.emplace(0, index);
  std::vector<int64_t> owners(points.size());
  for (const size_t point : order) {
    const auto [cost, owner] = loads.top();
    loads.pop();
    loads.emplace(cost + costs[point], owner);
    owners[point] = owner;
  }

  ShardPlan plan;
  int64_t rows = 0;
  for (size_t point = 0; point < points.size(); ++point) {
    if (owners[point] != shard.index) continue;
    plan.points.push_back(points[point]);
    rows += std::ssize(phases_of(points[point]));
  }
  Row stamp;
  stamp.set(column::sweep_id, sweep_id(points));
  stamp.set(column::shard, to_text(shard));
  stamp.set(column::shard_rows, rows);
  plan.stamp = stamp.cells();
  return plan;
}

}  // namespace attnlab
