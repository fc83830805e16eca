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

Option<ServingOptions> num_layers_axis() {
  const Option<ServingOptions> count = option(
      column::num_layers.name,
      "Layers that the one that runs stands for, in times and bytes; 'all' for the model's own",
      &ServingOptions::num_layers);
  return {count.name, count.help,
          [count](ServingOptions& serving, std::string_view text) {
            serving.all_layers = lower_case(text) == "all";
            if (!serving.all_layers) count.set(serving, text);
          },
          [count](const ServingOptions& serving) {
            return serving.all_layers ? "all" : count.get(serving);
          }};
}

void add_to_pool(Footprint& footprint, const Spec& spec, int64_t token_bytes) {
  const auto keeps_alike = [&](const Pool& pool) {
    return pool.window == spec.window && pool.local_block == spec.local_block;
  };
  auto pool = std::ranges::find_if(footprint.pools, keeps_alike);
  if (pool == footprint.pools.end())
    pool = footprint.pools.insert(pool, {spec.window, spec.local_block, spec.sink_tokens});
  pool->token_bytes = checked_sum({pool->token_bytes, token_bytes});
}

/// In their true form, whatever form the kernel runs.
void stand_for_all_layers(ReplaySetting& setting, const Model& model, const Settings& given) {
  if (model.kinds.empty()) throw BadInput("num_layers 'all' needs a model");
  model.require_whole();
  Footprint& footprint = setting.footprint;
  add_to_pool(footprint, setting.point.layer.spec, 0);
  setting.serving.num_layers = 0;
  for (const LayerKind& kind : model.kinds) {
    const int64_t layers = model.count(kind);
    const int64_t state = kind.state.bytes(setting.point.layer.dtype);
    footprint.state_bytes = checked_sum({footprint.state_bytes, checked_product({layers, state})});
    if (kind.attends()) setting.serving.num_layers += layers;
    if (!kind.has_cache()) continue;
    Notes told_before;
    const Layer layer =
        to_point(settings_of(model, kind, share_of(model, kind, given), every_feature, told_before))
            .layer;
    validate(layer);
    add_to_pool(footprint, layer.spec, checked_product({layers, token_bytes(layer)}));
    if (const int64_t side = side_bytes_per_token(kind, layer); side > 0)
      add_to_pool(footprint, {}, checked_product({layers, side}));
  }
  if (footprint.pools.front().token_bytes == 0)
    throw BadInput("num_layers 'all': none of the layers of {} has this window", model.name);
}

ReplaySetting replay_setting(const ModelPoint& made, const Settings& serving) {
  ReplaySetting setting{made.point, to_serving(serving, made.point)};
  if (!setting.serving.all_layers) {
    const Layer& layer = made.point.layer;
    add_to_pool(setting.footprint, layer.spec,
                checked_product({setting.serving.num_layers, token_bytes(layer)}));
    return setting;
  }
  stand_for_all_layers(setting, *made.model, made.given);
  // A state sums up a whole prompt, so a request cannot take over a part of another's.
  if (setting.footprint.state_bytes > 0 && !serving.contains(column::prefix_reuse.name))
    setting.serving.prefix_reuse = false;
  return setting;
}

/// Says where a number of layers is likely to be mistaken for the model's own.
void note_copies(const ReplaySetting& setting, const Model& model, Notes& notes) {
  if (setting.serving.all_layers || model.kinds.empty()) return;
  const LayerKind& first = model.kinds.front();
  const bool is_uniform =
      model.kinds.size() == 1 && first.indexer.dim == 0 && first.state == State{};
  if (is_uniform || setting.serving.num_layers == 1) return;
  add_note(notes, fmt::format("{}: the bytes are those of copies of one layer's KV cache. "
                              "--num-layers all sizes each layer as what it is",
                              model.name));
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
      num_layers_axis(),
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

std::vector<ReplaySetting> expand_replay(const std::vector<Grid>& grids, const Grid& flags,
                                         const Audience& audience) {
  std::vector<ReplaySetting> all;
  Notes notes;
  for (const Grid& grid : overridden(grids, flags)) {
    const std::vector<Settings> servings = combinations(grid, names_of(serving_axes()));
    for (const ModelPoint& made : expand_with_models({grid}, {}, audience)) {
      require_generative(made.point.layer.spec);
      for (const Settings& serving : servings)
        note_copies(all.emplace_back(replay_setting(made, serving)), *made.model, notes);
    }
  }
  std::ranges::for_each(notes, audience.tell);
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
