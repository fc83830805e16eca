#include "serving/settings.h"

#include <algorithm>

#include "bench/results/columns.h"
#include "core/support/integer.h"
#include "scenarios/models.h"

namespace attnlab {
namespace {

/// A limit keeps a long trace from leaving a cache behind for each of its prompts.
int64_t default_max_caches(const SchedulerOptions& scheduler) {
  return std::max<int64_t>(64, scheduler.max_batch);
}

}  // namespace

ServingOptions to_serving(const Settings& settings, const Point& point) {
  ServingOptions serving;
  for (const Option<ServingOptions>& axis : serving_axes()) {
    if (settings.contains(axis.name)) axis.set(serving, settings.at(axis.name));
  }
  serving.scheduler.chunk = point.run.chunk;
  if (!settings.contains(column::max_caches.name))
    serving.max_caches = default_max_caches(serving.scheduler);

  validate(serving.scheduler);
  require_range("max_caches", serving.max_caches.value_or(1), 1, INT32_MAX);
  require_range("num_layers", serving.num_layers, 1, max_layers);
  if (serving.rate.value_or(1) < 1e-6) {
    throw BadInput("rate must be at least 0.000001 requests a second, got {}", *serving.rate);
  }
  return serving;
}

double ModelCost::seconds(int64_t tokens) const {
  return per_step.value_or(Duration{}).seconds +
         per_token.value_or(Duration{}).seconds * static_cast<double>(tokens);
}

const std::vector<Option<ServingOptions>>& serving_axes() {
  constexpr auto scheduler = &ServingOptions::scheduler;
  constexpr auto cost = &ServingOptions::cost;
  static const std::vector<Option<ServingOptions>> table{
      option(column::policy.name, "single, batch or inflight (the default)", scheduler,
             &SchedulerOptions::policy),
      option(column::max_batch.name, "The most requests that run at once; by default 32", scheduler,
             &SchedulerOptions::max_batch),
      option(column::batch_timeout.name,
             "How long the batch policy waits to fill a batch; by default 50ms", scheduler,
             &SchedulerOptions::batch_timeout),
      option(column::token_budget.name, "The most tokens in an inflight step; by default 2048",
             scheduler, &SchedulerOptions::token_budget),
      option(column::max_caches.name,
             "The most request caches, running or idle; by default 64 or max_batch",
             &ServingOptions::max_caches),
      option(column::memory.name, "For the KV cache, such as 2GiB; by default all that it can use",
             &ServingOptions::memory),
      option(column::prefix_reuse.name,
             "Share the pages of common prompt prefixes: on (the default) or off",
             &ServingOptions::prefix_reuse),
      option(column::num_layers.name,
             "Layers that the one that runs stands for, in times and bytes",
             &ServingOptions::num_layers),
      option(column::step_cost.name, "What the rest of the model takes for each step, such as 8ms",
             cost, &ModelCost::per_step),
      option(column::token_cost.name, "And for each token in a step, such as 40us", cost,
             &ModelCost::per_token),
      option(column::rate.name, "Stretch the arrival times to this many requests a second",
             &ServingOptions::rate),
  };
  return table;
}

const std::vector<GridKey>& replay_keys() {
  static const std::vector<GridKey> keys = [] {
    std::vector<GridKey> all;
    for (const Axis& axis : axes()) {
      if (axis.group != AxisGroup::workload) all.emplace_back(axis);
    }
    all.insert(all.end(), serving_axes().begin(), serving_axes().end());
    return all;
  }();
  return keys;
}

std::vector<ReplaySetting> expand_replay(const std::vector<Grid>& grids, const Grid& flags) {
  std::vector<ReplaySetting> all;
  for (const Grid& grid : overridden(grids, flags)) {
    const std::vector<Settings> servings = combinations(grid, names_of(serving_axes()));
    for (const Point& point : expand({grid}, {})) {
      require_generative(point.layer.spec);
      for (const Settings& settings : servings) all.push_back({point, to_serving(settings, point)});
    }
  }
  return all;
}

Settings to_settings(const ReplaySetting& setting) {
  Settings settings = to_settings(setting.point);
  for (const Axis& axis : axes()) {
    if (axis.group == AxisGroup::workload) settings.erase(axis.name);
  }
  for (const auto& axis : serving_axes()) settings[axis.name] = axis.get(setting.serving);
  return settings;
}

void require_generative(const Spec& spec) {
  if (spec.causal && spec.prefix == 0) return;
  throw BadInput("serving needs a causal mask with no bidirectional prefix");
}

}  // namespace attnlab
