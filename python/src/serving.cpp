// Neither class locks: attnlab/_serving.py does, and holds the documentation.
#include <nanobind/stl/tuple.h>

#include <algorithm>

#include "kernels/catalog.h"
#include "python/src/bindings.h"
#include "python/src/calls.h"
#include "scenarios/models.h"
#include "serving/settings.h"

namespace attnlab::python {
namespace {

/// Requests, and how many tokens each brings.
using Counts = std::vector<std::pair<RequestId, int64_t>>;

/// Axes, ALiBi slopes and sink logits.
using LayerFields = std::tuple<Settings, std::vector<float>, std::vector<float>>;

Point to_layer_point(LayerFields fields) {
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

/// The tokens of one step, laid end to end in its order.
class PackedTokens final : public TokenSource {
 public:
  PackedTokens(const Layer& layer, std::span<const Work> step, const HostArrays& arrays) {
    int64_t tokens = 0;
    for (const Work& work : step) {
      row_of_position_0_[work.request] = tokens - work.q_offset;
      tokens += work.q_len;
    }
    const auto take = [&](const std::string& name, int64_t heads, int64_t dim) {
      Tensor tensor = to_tensor(arrays.at(name));
      const Shape shape{tokens, heads, dim};
      if (tensor.shape() != shape || tensor.dtype() != layer.dtype) {
        throw BadInput("{} is {} {}, expected {} {}", name, name_of(tensor.dtype()),
                       format_shape(tensor.shape()), name_of(layer.dtype), format_shape(shape));
      }
      return tensor;
    };
    q_ = take("q", layer.q_heads, layer.head_dim);
    k_ = take("k", layer.kv_heads, layer.head_dim);
    v_ = take("v", layer.kv_heads, layer.v_dim);
  }

  const std::byte* query(RequestId request, int64_t position) const override {
    return q_.row(row(request, position));
  }
  const std::byte* key(RequestId request, int64_t position) const override {
    return k_.row(row(request, position));
  }
  const std::byte* value(RequestId request, int64_t position) const override {
    return v_.row(row(request, position));
  }

 private:
  int64_t row(RequestId request, int64_t position) const {
    return row_of_position_0_.at(request) + position;
  }

  std::map<RequestId, int64_t> row_of_position_0_;
  Tensor q_, k_, v_;
};

/// An executor for each layer of a model. A step visits them in order, one call each.
class LayeredCache {
 public:
  LayeredCache(const std::vector<LayerFields>& layers, int64_t max_len, int64_t max_caches,
               std::optional<int64_t> pages) {
    require_range("layers", std::ssize(layers), 1, max_layers);
    require_range("max_len", max_len, 1, max_request_tokens);
    require_range("max_caches", max_caches, 1, INT32_MAX);
    std::vector<Cache*> caches;
    for (const LayerFields& fields : layers) {
      const Point& point = points_.emplace_back(to_layer_point(fields));
      const Capacity capacity{max_caches, max_len, point.run.chunk, pages};
      executors_.push_back(std::make_unique<Executor>(catalog_.open(point.kernel), point.layer,
                                                      point.run, capacity));
      caches.push_back(executors_.back().get());
    }
    set_.emplace(caches, CacheSetOptions{.max_caches = max_caches});
  }

  CacheSet& set() { return *set_; }
  int64_t chunk() const { return points_.front().run.chunk; }

  nb::tuple attend(int64_t layer, const Counts& counts, const HostArrays& arrays) {
    require_range("layer", layer, 0, std::ssize(executors_) - 1);
    const std::vector<Work> step = step_at(layer, counts);
    const PackedTokens tokens(points_[layer].layer, step, arrays);
    Output output;
    const auto run = [&] {
      const Interruptible scope;
      output = executors_[layer]->run(step, tokens);
    };
    if (layer == 0) {
      begin(step, run);
    } else {
      run();
    }
    return to_raw(std::move(output.out));
  }

  void fork(RequestId parent, RequestId child) {
    require_between_steps(parent);
    set_->fork(parent, child);
  }

  void rollback(RequestId request, int64_t count) {
    require_between_steps(request);
    set_->rollback(request, count);
  }

 private:
  int64_t length(int64_t layer, RequestId request) const {
    return executors_[layer]->pages().length(request);
  }

  void require_between_steps(RequestId request) const {
    if (length(0, request) == length(std::ssize(executors_) - 1, request)) return;
    throw BadInput(
        "request {} is in the middle of a step: its last layer has not had the tokens of its first",
        request);
  }

  std::vector<Work> step_at(int64_t layer, const Counts& counts) const {
    std::vector<Work> step;
    for (const auto& [request, count] : counts) {
      require_range("each request's tokens", count, 1, max_request_tokens);
      const int64_t cached = length(layer, request);
      if (layer == 0) {
        require_between_steps(request);
      } else if (cached + count != length(layer - 1, request)) {
        throw BadInput(
            "request {} would have {} tokens in layer {}, but has {} in the layer before", request,
            cached + count, layer, length(layer - 1, request));
      }
      step.push_back({request, count, cached, count});
    }
    return step;
  }

  /// Starts the step's new requests and makes room in every layer, or leaves all as it was.
  void begin(std::span<const Work> step, const std::function<void()>& run_first_layer) {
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

  Catalog catalog_;
  std::vector<Point> points_;
  std::vector<std::unique_ptr<Executor>> executors_;
  std::optional<CacheSet> set_;
};

void make_scheduler(Scheduler* place, LayeredCache& cache, const std::string& policy,
                    int64_t max_batch, double batch_timeout, int64_t token_budget) {
  SchedulerOptions options{.max_batch = max_batch,
                           .batch_timeout = {batch_timeout},
                           .token_budget = token_budget,
                           .chunk = cache.chunk()};
  within("policy", [&] { from_text(policy, options.policy); });
  validate(options);
  new (place) Scheduler(options, cache.set());
}

nb::tuple next_step(Scheduler& scheduler, double now) {
  const Step& step = scheduler.next(now);
  std::vector<Shape> spans;
  spans.reserve(step.work.size());
  for (const Work& work : step.work) spans.push_back({work.request, work.q_offset, work.q_len});
  return nb::make_tuple(spans, step.yielding);
}

nb::list take_results(Scheduler& scheduler) {
  nb::list results;
  for (const Result& each : scheduler.take_results()) {
    results.append(nb::make_tuple(each.id, each.refusal, each.generated_tokens, each.reused_tokens,
                                  each.recomputed_tokens, each.preemptions));
  }
  return results;
}

}  // namespace

void bind_serving(nb::module_& module) {
  nb::class_<LayeredCache>(module, "Cache")
      .def(nb::init<const std::vector<LayerFields>&, int64_t, int64_t, std::optional<int64_t>>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("attend", &LayeredCache::attend)
      .def("fork", &LayeredCache::fork)
      .def("rollback", &LayeredCache::rollback)
      .def("release", [](LayeredCache& cache, RequestId request) { cache.set().release(request); })
      .def("length",
           [](LayeredCache& cache, RequestId request) { return cache.set().length(request); });

  nb::class_<Scheduler>(module, "Scheduler")
      .def("__init__", make_scheduler, nb::keep_alive<1, 2>())
      .def("submit",
           [](Scheduler& scheduler, RequestId id, double arrival, int64_t prompt_tokens,
              int64_t max_new_tokens, PrefixIds blocks) {
             scheduler.submit(
                 {id, arrival, prompt_tokens, max_new_tokens, std::nullopt, std::move(blocks)});
           })
      .def("next", next_step)
      .def("complete", [](Scheduler& scheduler,
                          const std::vector<RequestId>& ended) { scheduler.complete(ended); })
      .def("deadline", &Scheduler::deadline)
      .def("is_done", &Scheduler::is_done)
      .def("take_results", take_results);
}

}  // namespace attnlab::python
