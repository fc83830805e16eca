// Neither class locks: attnlab/_serving.py does, and holds the documentation.
#include <nanobind/stl/tuple.h>

#include "core/formats/case_file.h"
#include "python/src/bindings.h"
#include "python/src/calls.h"
#include "serving/layered_cache.h"
#include "serving/scheduler.h"

namespace attnlab::python {
namespace {

/// Those of CacheLayer.
using LayerFields = std::tuple<Settings, std::vector<float>, std::vector<float>>;

void make_cache(LayeredCache* place, const std::vector<LayerFields>& fields, int64_t max_len,
                int64_t max_caches, std::optional<int64_t> pages) {
  std::vector<CacheLayer> layers;
  for (const auto& [axes, slopes, logits] : fields) layers.push_back({axes, slopes, logits});
  new (place) LayeredCache(layers, max_len, max_caches, pages);
}

nb::tuple attend_layer(LayeredCache& cache, int64_t layer, decltype(PackedStep::counts) counts,
                       const HostArrays& arrays) {
  PackedStep packed{std::move(counts), to_tensor(arrays.at("q")), to_tensor(arrays.at("k"))};
  if (arrays.contains("v")) packed.v = to_tensor(arrays.at("v"));
  const auto term = [&](const char* name) -> std::optional<Tensor> {
    if (!arrays.contains(name)) return std::nullopt;
    return as_a_case_has_it(query_term(name), to_tensor(arrays.at(name)));
  };
  packed.indices = term("indices");
  packed.parents = term("parents");
  const auto attend = [&] {
    const Interruptible scope;
    return cache.attend(layer, packed);
  };
  return to_raw(attend());
}

void make_scheduler(Scheduler* place, LayeredCache& cache, const std::string& policy,
                    int64_t max_batch, double batch_timeout, int64_t token_budget) {
  SchedulerOptions options{.max_batch = max_batch,
                           .batch_timeout = {batch_timeout},
                           .token_budget = token_budget,
                           .chunk = cache.chunk()};
  within("policy", [&] { from_text(policy, options.policy); });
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
      .def("__init__", make_cache, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("attend", attend_layer)
      .def("fork", &LayeredCache::fork)
      .def("rollback", &LayeredCache::rollback)
      .def("accept", [](LayeredCache& cache, RequestId request,
                        const std::vector<int64_t>& path) { cache.accept(request, path); })
      .def("release", &LayeredCache::release)
      .def("length",
           [](LayeredCache& cache, RequestId request) { return cache.set().length(request); });

  nb::class_<Scheduler>(module, "Scheduler")
      .def("__init__", make_scheduler, nb::keep_alive<1, 2>())
      .def("submit",
           [](Scheduler& scheduler, RequestId id, double arrival, int64_t prompt_tokens,
              int64_t max_new_tokens, PrefixIds prefix_ids) {
             scheduler.submit(
                 {id, arrival, prompt_tokens, max_new_tokens, std::nullopt, std::move(prefix_ids)});
           })
      .def("next", next_step)
      .def("complete", [](Scheduler& scheduler,
                          const std::vector<RequestId>& ended) { scheduler.complete(ended); })
      .def("deadline", &Scheduler::deadline)
      .def("is_done", &Scheduler::is_done)
      .def("take_results", take_results);
}

}  // namespace attnlab::python
