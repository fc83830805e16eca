#include "serving/tune/node_memory.h"

#include <algorithm>

#include "bench/sweep/workload.h"
#include "core/attention/drawn_terms.h"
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

std::string in_billions(int64_t count) {
  const double billions = static_cast<double>(count) / 1e9;
  return billions < 100 ? fmt::format("{:.3g}", billions) : fmt::format("{:.0f}", billions);
}

Point at_shape(Point point, StepShape shape) {
  point.run.chunk = shape.chunk;
  point.batch = shape.batch;
  return point;
}

/// Of q, k, v and out together, for one token.
int64_t head_channels(const Layer& layer) {
  return (layer.q_heads + layer.kv_heads) * (layer.head_dim + layer.v_dim);
}

/// A sum over kinds of layer, and how it came about.
class LayerSum {
 public:
  void add(int64_t layers, int64_t each, const char* what = "") {
    if (layers == 0 || each == 0) return;
    bytes_ = checked_sum({bytes_, checked_product({layers, each})});
    terms_.push_back(fmt::format("{} layers x {}{}", layers, format_bytes(each), what));
  }

  MemoryItem item(const Column<int64_t>& column, const char* source) const {
    return {column, bytes_, source, terms_.empty() ? "0 layers" : join(terms_, " + ")};
  }

 private:
  int64_t bytes_ = 0;
  std::vector<std::string> terms_;
};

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

Node::Node(const Kernel& kernel, Model model, const Settings& given, const NodeOptions& options)
    : kernel_(kernel),
      model_(std::move(model)),
      options_(options),
      begin_(options.layers.begin),
      end_(options.layers.end.value_or(std::ssize(model_.layers))) {
  model_.require_whole();
  if (begin_ < 0 || begin_ >= end_ || end_ > std::ssize(model_.layers)) {
    throw BadInput("layers {}:{} are not a part of the model's 0:{}", begin_, end_,
                   model_.layers.size());
  }
  for (const LayerKind& kind : model_.kinds) {
    Part& part = parts_.emplace_back(Part{kind, model_.count(kind, begin_, end_)});
    if (!kind.attends()) continue;
    part.true_form = point_of(kind, given, every_feature);
    part.kernel_form = point_of(kind, given, kernel.info().features);
  }
}

Point Node::point_of(const LayerKind& kind, const Settings& given, Features declared) {
  Point point =
      valid_point(settings_of(model_, kind, share_of(model_, kind, given), declared, notes_));
  if (point.lacks_window()) point.run.cache.kind = CacheKind::contiguous;
  return point;
}

std::vector<LayerGroup> Node::groups(StepShape shape) const {
  std::vector<LayerGroup> all;
  for (const Part& part : parts_) {
    if (part.kind.attends() && part.layers > 0)
      all.push_back({at_shape(part.kernel_form, shape), part.layers});
  }
  return all;
}

std::vector<MemoryItem> Node::itemise(StepShape shape) const {
  int64_t workspace = 0;
  for (const LayerGroup& each : groups(shape)) {
    workspace = std::max(workspace, workspace_bytes(each.point));
  }
  std::vector<MemoryItem> items = items_but_workspace(shape);
  items.push_back(
      {column::workspace_bytes, workspace, certainty(), "of the kernel " + kernel_.info().name});
  return items;
}

// A step that is far too large is not even planned.
bool Node::fits(StepShape shape, int64_t budget) const {
  return total_bytes(items_but_workspace(shape)) <= budget && total_bytes(itemise(shape)) <= budget;
}

int64_t Node::parameters() const {
  const int64_t ends = (begin_ == 0 ? 1 : 0) + (holds_last_layer() ? 1 : 0);
  const int64_t embeddings = model_.tied_embeddings ? std::min<int64_t>(ends, 1) : ends;
  int64_t total = checked_product({embeddings, model_.vocabulary, model_.hidden});
  for (const ModelLayer& layer : own_layers()) {
    const Part& part = parts_[layer.kind];
    const int64_t plain = checked_product({head_channels(part.true_form.layer), model_.hidden});
    total = checked_sum({total, part.kind.parameters.value_or(plain), layer.mlp_parameters});
  }
  return total;
}

std::string Node::describe_layers() const {
  return fmt::format("layers {}:{} of {}", begin_, end_, model_.layers.size());
}

std::vector<MemoryItem> Node::items_but_workspace(StepShape shape) const {
  const DType dtype = point().layer.dtype;
  const int64_t element = size_of(dtype);
  const int64_t tokens = checked_product({shape.batch, shape.chunk});
  const MemoryItem weights =
      options_.weights
          ? MemoryItem{column::weights_bytes, options_.weights->count, "given"}
          : MemoryItem{column::weights_bytes, checked_product({parameters(), element}), "estimated",
                       fmt::format("{} billion parameters in {}", in_billions(parameters()),
                                   name_of(dtype))};
  return {
      weights,
      kv_item(true, shape),
      kv_item(false, shape),
      state_item(shape),
      estimate(column::activations_bytes, tokens, "tokens",
               checked_product({activations_per_token(), element}), options_.activations_per_token),
      estimate(column::logits_bytes, holds_last_layer() ? tokens : 0, "tokens",
               model_.vocabulary * size_of(DType::f32), options_.logits_per_token),
      scores_item(shape)};
}

/// One layer's at a time: the residual and its norm, q, k, v and out, and the MLP's inner values.
int64_t Node::activations_per_token() const {
  int64_t most = 0;
  for (const ModelLayer& layer : own_layers()) {
    const Part& part = parts_[layer.kind];
    const int64_t heads = part.kind.attends() ? head_channels(part.kernel_form.layer) : 0;
    most = std::max(most, checked_sum({2 * model_.hidden, heads, layer.mlp_activations}));
  }
  return most;
}

/// Extra keys and indexers' keys grow with the request, whatever the window, so they are global.
MemoryItem Node::kv_item(bool local, StepShape shape) const {
  LayerSum sum;
  for (const Part& part : parts_) {
    if (!part.kind.has_cache()) continue;
    const Point point = at_shape(part.true_form, shape);
    if (longest_reach(point.layer.spec).has_value() == local)
      sum.add(part.layers, cache_for(point).bytes);
    if (local) continue;
    sum.add(part.layers,
            checked_product(
                {shape.batch, point.length(), side_bytes_per_token(part.kind, point.layer)}),
            point.layer.drawn.extra_ratio ? " of pooled keys" : " of the indexer");
  }
  return sum.item(local ? column::kv_local_bytes : column::kv_global_bytes, certainty());
}

/// Engines differ in the dtypes of a state, and in how many inputs of its convolution they keep.
MemoryItem Node::state_item(StepShape shape) const {
  LayerSum sum;
  for (const Part& part : parts_)
    sum.add(part.layers,
            checked_product({shape.batch, part.kind.state.bytes(point().layer.dtype)}));
  MemoryItem item = sum.item(column::state_bytes, "estimated");
  if (item.bytes == 0) item.source = certainty();
  return item;
}

MemoryItem Node::scores_item(StepShape shape) const {
  if (!options_.unfused)
    return {column::scores_bytes, 0, certainty(), "a fused kernel builds no matrix"};
  const int64_t end = point().context + point().prompt;
  int64_t scores = 0;  // of one token
  for (const LayerGroup& each : groups(shape)) {
    Spec spec = each.point.layer.spec;
    // The last chunk may lie early in its local block, but some chunk sees a whole one.
    spec.window = longest_reach(spec);
    spec.local_block.reset();
    const Layer& layer = each.point.layer;
    const int64_t keys = count_visible_keys(spec, {0, end, end - shape.chunk, shape.chunk}) +
                         (layer.drawn.extra_ratio ? end / *layer.drawn.extra_ratio : 0);
    scores = std::max(scores, checked_product({layer.q_heads, keys}));
  }
  return estimate(column::scores_bytes, checked_product({shape.batch, shape.chunk, scores}),
                  "scores", size_of(DType::f32), options_.bytes_per_score);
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
                    .extents = drawn_extents(point.layer, keys),
                    .options = point.run.kernel};
    if (point.layer.drawn.extra_ratio) {
      const int64_t extra_keys = drawn_extra_len(point.layer, keys);
      problem.extra_lens.assign(point.batch, extra_keys);
      problem.extra_table_width =
          std::max<int64_t>(ceil_div(extra_keys, point.run.cache.page_size), 1);
    }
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
