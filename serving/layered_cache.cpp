#include "serving/layered_cache.h"

#include <algorithm>

#include "core/support/integer.h"
#include "scenarios/models.h"
#include "serving/settings.h"

namespace attnlab {
namespace {

Point to_layer_point(CacheLayer fields) {
  auto& [settings, alibi_slopes, sink_logits] = fields;
  if (settings.contains("model")) settings.merge(model_settings(settings.at("model")));
  for (const auto& [name, text] : settings) {
    if (find_axis(name).group == AxisGroup::workload)
      throw BadInput("{} is not an option of a cache", name);
  }
  Point point = to_point(settings);
  validate(point.layer);
  fill_head_terms(point);
  if (!alibi_slopes.empty()) point.layer.alibi_slopes = alibi_slopes;
  if (!sink_logits.empty()) point.layer.sink_logits = sink_logits;
  validate(point.layer);
  validate(point.run, point.layer.spec);
  require_generative(point.layer.spec);
  return point;
}

class PackedTokens final : public TokenSource {
 public:
  PackedTokens(const Layer& layer, std::span<const Work> step, const PackedStep& packed)
      : packed_(packed) {
    int64_t tokens = 0;
    for (const Work& work : step) {
      row_of_position_0_[work.request] = tokens - work.q_offset;
      tokens += work.q_len;
    }
    const auto require = [&](const char* name, const Tensor& tensor, int64_t heads, int64_t dim) {
      const Shape shape{tokens, heads, dim};
      if (tensor.shape() != shape || tensor.dtype() != layer.dtype) {
        throw BadInput("{} is {} {}, expected {} {}", name, name_of(tensor.dtype()),
                       format_shape(tensor.shape()), name_of(layer.dtype), format_shape(shape));
      }
    };
    require("q", packed.q, layer.q_heads, layer.head_dim);
    require("k", packed.k, layer.kv_heads, layer.head_dim);
    require("v", packed.v, layer.kv_heads, layer.v_dim);
  }

  const std::byte* query(RequestId request, int64_t position) const override {
    return packed_.q.row(row(request, position));
  }
  const std::byte* key(RequestId request, int64_t position) const override {
    return packed_.k.row(row(request, position));
  }
  const std::byte* value(RequestId request, int64_t position) const override {
    return packed_.v.row(row(request, position));
  }

 private:
  int64_t row(RequestId request, int64_t position) const {
    return row_of_position_0_.at(request) + position;
  }

  std::map<RequestId, int64_t> row_of_position_0_;
  const PackedStep& packed_;
};

}  // namespace

LayeredCache::LayeredCache(std::span<const CacheLayer> layers, int64_t max_len, int64_t max_caches,
                           std::optional<int64_t> pages) {
  require_range("layers", std::ssize(layers), 1, max_layers);
  require_range("max_len", max_len, 1, max_request_tokens);
  require_range("max_caches", max_caches, 1, INT32_MAX);
  std::vector<Cache*> caches;
  for (const CacheLayer& fields : layers) {
    const Point& point = points_.emplace_back(to_layer_point(fields));
    Capacity capacity{max_caches, max_len, point.run.chunk, pages};
    // Local blocks do not shrink the pool, since a caller may give a whole prompt in one step.
    Spec without_blocks = point.layer.spec;
    without_blocks.local_block.reset();
    if (!pages) capacity.pages = pages_to_allocate(without_blocks, point.run.cache, capacity) - 1;
    executors_.push_back(
        std::make_unique<Executor>(catalog_.open(point.kernel), point.layer, point.run, capacity));
    caches.push_back(executors_.back().get());
  }
  set_.emplace(caches, CacheSetOptions{.max_caches = max_caches});
}

Tensor LayeredCache::attend(int64_t layer, const PackedStep& packed) {
  require_range("layer", layer, 0, std::ssize(executors_) - 1);
  const std::vector<Work> step = step_at(layer, packed);
  const PackedTokens tokens(points_[layer].layer, step, packed);
  Output output;
  const auto run = [&] {
    // Callers cannot ask to keep keys for a rollback, so earlier local blocks stay while pages
    // last.
    const Spec& spec = points_[layer].layer.spec;
    if (spec.local_block && !spec.window) {
      for (const Work& work : step) executors_[layer]->keep(work.request, max_position);
    }
    output = executors_[layer]->run(step, tokens);
  };
  if (layer == 0) {
    begin(step, run);
  } else {
    run();
  }
  return std::move(output.out);
}

void LayeredCache::fork(RequestId parent, RequestId child) {
  require_between_steps(parent);
  set_->fork(parent, child);
}

void LayeredCache::rollback(RequestId request, int64_t count) {
  require_between_steps(request);
  set_->rollback(request, count);
}

int64_t LayeredCache::length(int64_t layer, RequestId request) const {
  return executors_[layer]->pages().length(request);
}

void LayeredCache::require_between_steps(RequestId request) const {
  if (length(0, request) == length(std::ssize(executors_) - 1, request)) return;
  throw BadInput(
      "request {} is in the middle of a step: its last layer has not had the tokens of its first",
      request);
}

std::vector<Work> LayeredCache::step_at(int64_t layer, const PackedStep& packed) const {
  std::vector<Work> step;
  for (const auto& [request, count] : packed.counts) {
    require_range("each request's tokens", count, 1, max_request_tokens);
    const int64_t cached = length(layer, request);
    if (layer == 0) {
      require_between_steps(request);
    } else if (cached + count != length(layer - 1, request)) {
      throw BadInput("request {} would have {} tokens in layer {}, but has {} in the layer before",
                     request, cached + count, layer, length(layer - 1, request));
    }
    step.push_back({request, count, cached, count});
  }
  return step;
}

// Starts the step's new requests and makes room in every layer, or leaves all as it was.
void LayeredCache::begin(std::span<const Work> step, const std::function<void()>& run_first_layer) {
  std::vector<RequestId> started;
  try {
    for (const Work& work : step) {
      if (work.q_offset == 0 && set_->try_start(work.request)) started.push_back(work.request);
    }
    if (const auto unstarted = std::ranges::find_if_not(
            step, [&](const Work& work) { return set_->is_running(work.request); });
        unstarted != step.end()) {
      throw CacheFull("no room for request {}: all {} caches are running", unstarted->request,
                      set_->resident());
    }
    set_->run(step, run_first_layer);
  } catch (...) {
    for (const RequestId request : started) set_->release(request);
    throw;
  }
}

}  // namespace attnlab
