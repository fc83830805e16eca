#include "serving/tune/node_memory.h"

#include <algorithm>

#include "bench/sweep/workload.h"
#include "core/attention/visible_keys.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

/// `count` times a size that is given or else estimated.
MemoryItem estimate(const Column<int64_t>& item, int64_t count, const char* unit, int64_t guess,
                    const std::optional<Bytes>& given) {
  const int64_t each = given ? given->count : guess;
  return {item, checked_product({count, each}), given ? "given" : "estimated",
          fmt::format("{} {} x {}", count, unit, format_bytes(each))};
}

}  // namespace

void from_text(std::string_view text, LayerRange& value) {
  const std::vector<std::string> ends = split(text, ':');
  if (ends.size() != 2) throw BadInput("expected A:B for layers A to B-1, got '{}'", text);
  value.begin = ends[0].empty() ? 0 : parse_integer(ends[0]);
  from_text(ends[1], value.end);
}

int64_t total_bytes(std::span<const MemoryItem> items) {
  int64_t total = 0;
  for (const MemoryItem& item : items) total = checked_sum({total, item.bytes});
  return total;
}

Node::Node(const Kernel& kernel, const Point& point, Architecture model, const NodeOptions& options)
    : kernel_(kernel),
      point_(point),
      model_(std::move(model)),
      options_(options),
      begin_(options.layers.begin),
      end_(options.layers.end.value_or(std::ssize(model_.local))) {
  if (begin_ < 0 || begin_ >= end_ || end_ > std::ssize(model_.local)) {
    throw BadInput("layers {}:{} are not a part of the model's 0:{}", begin_, end_,
                   model_.local.size());
  }
  if (!longest_reach(point_.layer.spec)) model_.local.assign(model_.local.size(), false);
}

std::vector<LayerGroup> Node::groups(StepShape shape) const {
  std::vector<LayerGroup> all{group(true, shape), group(false, shape)};
  std::erase_if(all, [](const LayerGroup& each) { return each.layers == 0; });
  return all;
}

std::vector<MemoryItem> Node::itemise(StepShape shape) const {
  int64_t workspace = 0;
  for (const LayerGroup& each : groups(shape)) {
    workspace = std::max(workspace, workspace_bytes(each.point));
  }
  std::vector<MemoryItem> items = items_but_workspace(shape);
  items.push_back(
      {column::workspace_bytes, workspace, "exact", "of the kernel " + kernel_.info().name});
  return items;
}

// A step that is far too large is not even planned.
bool Node::fits(StepShape shape, int64_t budget) const {
  return total_bytes(items_but_workspace(shape)) <= budget && total_bytes(itemise(shape)) <= budget;
}

int64_t Node::parameters() const {
  const Layer& layer = point_.layer;
  const int64_t heads = (layer.q_heads + layer.kv_heads) * (layer.head_dim + layer.v_dim);
  const int64_t mlp = checked_product({model_.gated ? 3 : 2, model_.intermediate, model_.experts});
  const int64_t ends = (begin_ == 0 ? 1 : 0) + (holds_last_layer() ? 1 : 0);
  const int64_t embeddings = model_.tied_embeddings ? std::min<int64_t>(ends, 1) : ends;
  const int64_t rows = checked_sum({checked_product({end_ - begin_, checked_sum({heads, mlp})}),
                                    embeddings * model_.vocabulary});
  return checked_product({rows, model_.hidden});
}

std::string Node::describe_layers() const {
  return fmt::format("layers {}:{} of {}", begin_, end_, model_.local.size());
}

LayerGroup Node::group(bool local, StepShape shape) const {
  Point point = point_;
  point.run.chunk = shape.chunk;
  point.batch = shape.batch;
  if (!local) {
    point.layer.spec.window = point.layer.spec.local_block = std::nullopt;
    if (point.lacks_window()) point.run.cache.kind = CacheKind::contiguous;
  }
  return {point, std::count(model_.local.begin() + begin_, model_.local.begin() + end_, local)};
}

std::vector<MemoryItem> Node::items_but_workspace(StepShape shape) const {
  const Layer& layer = point_.layer;
  const int64_t element = size_of(layer.dtype);
  const int64_t tokens = checked_product({shape.batch, shape.chunk});
  // One layer's at a time: the residual and its norm, q, k, v and out, and the MLP's inner values.
  const int64_t activations = checked_sum(
      {2 * model_.hidden, (layer.q_heads + layer.kv_heads) * (layer.head_dim + layer.v_dim),
       checked_product({model_.gated ? 2 : 1, model_.intermediate, model_.active_experts})});
  const MemoryItem weights =
      options_.weights
          ? MemoryItem{column::weights_bytes, options_.weights->count, "given"}
          : MemoryItem{column::weights_bytes, checked_product({parameters(), element}), "estimated",
                       fmt::format("{:.3g} billion parameters in {}",
                                   static_cast<double>(parameters()) / 1e9, name_of(layer.dtype))};
  return {weights,
          kv_item(true, shape),
          kv_item(false, shape),
          estimate(column::activations_bytes, tokens, "tokens",
                   checked_product({activations, element}), options_.activations_per_token),
          estimate(column::logits_bytes, holds_last_layer() ? tokens : 0, "tokens",
                   model_.vocabulary * size_of(DType::f32), options_.logits_per_token),
          scores_item(shape)};
}

MemoryItem Node::kv_item(bool local, StepShape shape) const {
  const LayerGroup layers = group(local, shape);
  MemoryItem item{local ? column::kv_local_bytes : column::kv_global_bytes, 0, "exact", "0 layers"};
  if (layers.layers == 0) return item;
  const int64_t each = cache_for(layers.point).bytes;
  item.bytes = checked_product({layers.layers, each});
  item.detail = fmt::format("{} layers x {}", layers.layers, format_bytes(each));
  return item;
}

MemoryItem Node::scores_item(StepShape shape) const {
  if (!options_.unfused)
    return {column::scores_bytes, 0, "exact", "a fused kernel builds no matrix"};
  const int64_t end = point_.context + point_.prompt;
  int64_t keys = 0;
  for (const LayerGroup& each : groups(shape)) {
    Spec spec = each.point.layer.spec;
    // The last chunk may lie early in its local block, but some chunk sees a whole one.
    spec.window = longest_reach(spec);
    spec.local_block.reset();
    keys = std::max(keys, count_visible_keys(spec, {0, end, end - shape.chunk, shape.chunk}));
  }
  return estimate(column::scores_bytes,
                  checked_product({shape.batch, point_.layer.q_heads, shape.chunk, keys}), "scores",
                  size_of(DType::f32), options_.bytes_per_score);
}

/// The largest of the first and the last whole chunk, the rest of the prompt, and a decode step.
int64_t Node::workspace_bytes(const Point& point) const {
  const int64_t chunk = point.run.chunk;
  const int64_t end = point.context + point.prompt;
  const int64_t rest = point.prompt % chunk;
  const std::array<std::pair<int64_t, int64_t>, 4> steps{{{chunk, point.context + chunk},
                                                          {chunk, end - rest},
                                                          {rest, end},
                                                          {point.decode > 0, point.length()}}};
  int64_t largest = 0;
  for (const auto& [queries, keys] : steps) {
    if (queries == 0) continue;
    Problem problem{.layer = point.layer,
                    .pages = cache_for(point).layout,
                    .table_width = ceil_div(keys, point.run.cache.page_size),
                    .options = point.run.kernel};
    for (int64_t request = 0; request < point.batch; ++request) {
      problem.sequences.push_back({.q_begin = request * queries,
                                   .q_len = queries,
                                   .q_offset = keys - queries,
                                   .kv_len = keys,
                                   .append_begin = request * queries,
                                   .append_len = queries});
    }
    largest = std::max(largest, kernel_.plan(problem)->workspace_bytes());
  }
  return largest;
}

}  // namespace attnlab
