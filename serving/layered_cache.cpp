#include "serving/layered_cache.h"

#include <algorithm>

#include "core/attention/terms.h"
#include "core/support/integer.h"
#include "scenarios/models.h"
#include "serving/settings.h"

namespace attnlab {
namespace {

Point to_layer_point(CacheLayer fields, Notes& notes) {
  auto& [settings, alibi_slopes, sink_logits] = fields;
  // The caller brings the arrays, so it is the code that would have to declare a feature.
  settings = with_model(settings, 0, notes);
  for (const auto& [name, text] : settings) {
    if (find_axis(name).group == AxisGroup::workload)
      throw BadInput("{} is not an option of a cache", name);
  }
  Point point = to_point(settings);
  if (point.layer.drawn != Drawn())
    throw BadInput("a cache draws no lists, trees or spans: give indices or parents to its attend");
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
      : packed_(packed),
        terms_{.layer = layer, .indices = packed.indices, .parents = packed.parents} {
    int64_t tokens = 0;
    for (const Work& work : step) {
      row_of_position_0_[work.request] = tokens - work.q_offset;
      drafts_[work.request] = {work.q_offset, work.q_offset + work.q_len};
      terms_.sequences.push_back({work.q_len, work.q_offset + work.q_len});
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
    if (!layer.latent) require("v", packed.v, layer.kv_heads, layer.v_dim);
    if (layer.latent && packed.v.elements() > 0 && packed.v != packed.k.narrowed(layer.v_dim))
      throw BadInput("a latent layer has no v of its own, and this one is not the start of k");
    validate_query_terms(terms_);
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
  QueryExtents extents(int64_t /*longest*/) const override { return terms_.extents(); }
  const std::byte* term_row(const QueryTerm& term, Extent /*extent*/, RequestId request,
                            int64_t position) const override {
    return (terms_.*term.field).value().row(row(request, position));
  }
  Span drafts(RequestId request) const override { return drafts_.at(request); }

 private:
  int64_t row(RequestId request, int64_t position) const {
    return row_of_position_0_.at(request) + position;
  }

  std::map<RequestId, int64_t> row_of_position_0_;
  std::map<RequestId, Span> drafts_;
  const PackedStep& packed_;
  Case terms_;  ///< without q, k and v
};

}  // namespace

LayeredCache::LayeredCache(std::span<const CacheLayer> layers, int64_t max_len, int64_t max_caches,
                           std::optional<int64_t> pages) {
  require_range("layers", std::ssize(layers), 1, max_layers);
  require_range("max_len", max_len, 1, max_request_tokens);
  require_range("max_caches", max_caches, 1, INT32_MAX);
  std::vector<Cache*> caches;
  Notes notes;
  for (const CacheLayer& fields : layers) {
    const Point& point = points_.emplace_back(to_layer_point(fields, notes));
    Capacity capacity{max_caches, max_len, point.run.chunk, pages};
    // Local blocks do not shrink the pool, since a caller may give a whole prompt in one step.
    Spec without_blocks = point.layer.spec;
    without_blocks.local_block.reset();
    if (!pages) capacity.pages = pages_to_allocate(without_blocks, point.run.cache, capacity) - 1;
    executors_.push_back(
        std::make_unique<Executor>(catalog_.open(point.kernel), point.layer, point.run, capacity));
    caches.push_back(executors_.back().get());
  }
  std::ranges::for_each(notes, print_note);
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
    // The drafts that are accepted may be few, and the next query then needs earlier keys.
    if (packed.parents && spec.window) {
      for (const Work& work : step) executors_[layer]->keep(work.request, work.q_len);
    }
    output = executors_[layer]->run(step, tokens);
  };
  if (layer == 0) {
    begin(step, run);
  } else {
    run();
  }
  for (int64_t first = 0; const Work& work : step) {
    if (layer > 0 || !packed.parents) break;
    const int32_t* const parents = packed.parents->row_as<int32_t>(first).data();
    trees_[work.request].assign(parents, parents + work.q_len);
    first += work.q_len;
  }
  return std::move(output.out);
}

void LayeredCache::fork(RequestId parent, RequestId child) {
  require_between_steps(parent);
  require_no_tree(parent);
  set_->fork(parent, child);
}

void LayeredCache::rollback(RequestId request, int64_t count) {
  require_between_steps(request);
  require_no_tree(request);
  set_->rollback(request, count);
}

void LayeredCache::accept(RequestId request, std::span<const int64_t> path) {
  require_between_steps(request);
  if (!trees_.contains(request))
    throw BadInput("the last step of request {} was not a tree", request);
  const std::vector<int32_t>& parents = trees_.at(request);
  int64_t last = -1;
  for (const int64_t draft : path) {
    require_range("each draft of the path", draft, 0, std::ssize(parents) - 1);
    if (parents[draft] != last)
      throw BadInput(
          "the path does not lead down from a root: the parent of draft {} is {}, not {}", draft,
          parents[draft], last);
    last = draft;
  }
  set_->accept(request, std::ssize(parents), path);
  trees_.erase(request);
  for (size_t layer = 0; layer < executors_.size(); ++layer) {
    if (points_[layer].layer.spec.window) executors_[layer]->keep(request, 0);
  }
}

void LayeredCache::release(RequestId request) {
  set_->release(request);
  trees_.erase(request);
}

void LayeredCache::require_no_tree(RequestId request) const {
  if (trees_.contains(request))
    throw BadInput(
        "request {} ends in a tree of drafts: accept a path of it first, which may be empty",
        request);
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
      require_no_tree(request);
    } else if (trees_.contains(request) != packed.parents.has_value()) {
      throw BadInput(
          "every layer of a step needs the same parents, and layer {} differs from the first",
          layer);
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
