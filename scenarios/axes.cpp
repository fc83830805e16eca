#include "scenarios/axes.h"

#include "core/attention/terms.h"
#include "core/support/parallel_for.h"

namespace attnlab {
namespace {

Option<Point> option_for(const ScalarTerm& row) {
  return {row.term.name, row.help,
          [&row](Point& point, std::string_view text) { row.set(point.layer, text); },
          [&row](const Point& point) { return row.get(point.layer); }};
}

Option<Point> switch_for(const HeadTerm& row) {
  const Term& term = row.term;
  return {term.feature_name, row.help,
          [&term](Point& point, std::string_view text) {
            const bool on = within(term.feature_name, [&] { return parse_switch(text); });
            point.generated = on ? point.generated | term.feature : point.generated & ~term.feature;
          },
          [&term](const Point& point) { return to_text((point.generated & term.feature) != 0); }};
}

std::vector<Axis> make_axes() {
  std::vector<Axis> table;
  const auto add = [&](AxisGroup group, const std::vector<Option<Point>>& options) {
    for (const Option<Point>& each : options)
      table.push_back({each, group, each.get({}) == "true" || each.get({}) == "false"});
  };
  constexpr auto layer = &Point::layer;
  constexpr auto run = &Point::run;
  constexpr auto kernel = &RunOptions::kernel;
  constexpr auto cache = &RunOptions::cache;

  add(AxisGroup::model,
      {option("model", "A preset, or a Hugging Face config.json", &Point::model),
       option("q_heads", "Query heads", layer, &Layer::q_heads),
       option("kv_heads", "Key and value heads", layer, &Layer::kv_heads),
       option("head_dim", "Width of a query and a key", layer, &Layer::head_dim),
       option("v_dim", "Width of a value; by default head_dim", layer, &Layer::v_dim),
       option("dtype", "f32, f16 or bf16", layer, &Layer::dtype)});
  for (const HeadTerm& row : head_terms()) add(AxisGroup::model, {switch_for(row)});
  for (const ScalarTerm& row : scalar_terms())
    add(row.is_drawn() ? AxisGroup::model : AxisGroup::attention, {option_for(row)});
  add(AxisGroup::model,
      {option("layer", "Which of the model's kinds of layer; by default its local one",
              &Point::layer_kind)});
  add(AxisGroup::workload,
      {option("batch", "Requests that run side by side", &Point::batch),
       option("context", "Tokens already cached in each request", &Point::context),
       option("prompt", "Tokens that are then prefilled", &Point::prompt),
       option("decode", "Single-token steps after that", &Point::decode),
       option("mixed", "Further requests, which decode a token in the prompt's step",
              &Point::mixed)});
  add(AxisGroup::kernel,
      {option("kernel", "As 'attnlab list kernels' names it", &Point::kernel, &KernelChoice::name),
       option("device", "cpu, gpu or emulator; by default the kernel's own", &Point::kernel,
              &KernelChoice::device),
       option("threads", "CPU threads; by default one for each processor", run, kernel,
              &KernelOptions::threads),
       option("tuning", "The kernel's own options, such as simd=avx2", run, kernel,
              &KernelOptions::tuning),
       option("batch_invariant", "Make each request's bits independent of its batch", run, kernel,
              &KernelOptions::batch_invariant)});
  add(AxisGroup::cache,
      {option("chunk", "Tokens of each request in one prefill step", run, &RunOptions::chunk),
       option("cache", "paged, contiguous or rotating", run, cache, &CacheOptions::kind),
       option("layout", "nhd, hnd, fused, layered or custom", run, cache, &CacheOptions::layout),
       option("page_size", "Tokens in a page", run, cache, &CacheOptions::page_size),
       option("token_pad", "Elements added to the token stride", run, cache,
              &CacheOptions::token_pad),
       option("page_pad", "Elements added to the page stride", run, cache, &CacheOptions::page_pad),
       option("k_strides", "page:token:head in elements, for the custom layout", run, cache,
              &CacheOptions::k_strides),
       option("v_strides", "The same for V; by default K's", run, cache,
              &CacheOptions::v_strides)});
  return table;
}

}  // namespace

const std::vector<Axis>& axes() {
  static const std::vector<Axis> table = make_axes();
  return table;
}

const std::vector<std::string>& axis_names() {
  static const std::vector<std::string> names = names_of(axes());
  return names;
}

Point to_point(Settings settings) {
  const auto given = [&](const char* name) { return settings.contains(name); };
  if (!given("context") && !given("prompt") && !given("decode")) {
    settings.insert({{"prompt", "2048"}, {"decode", "16"}});
  }
  Point point;
  point.run.kernel.threads = hardware_threads();
  for (const auto& [name, text] : settings) find_axis(name).set(point, text);

  if (!given("v_dim")) point.layer.v_dim = point.layer.head_dim;
  if (!given("kv_dtype")) point.layer.kv_dtype = point.layer.dtype;
  CacheOptions& cache = point.run.cache;
  if (!given("layout") && (cache.k_strides || cache.v_strides)) cache.layout = Layout::custom;
  return point;
}

Settings to_settings(const Point& point) {
  Point resolved = point;
  const PageLayout pages = cache_for(point).layout;
  resolved.run.cache.k_strides = pages.k;
  resolved.run.cache.v_strides = pages.v;
  resolved.layer.spec.scale = point.layer.scale();
  Settings settings;
  for (const Axis& axis : axes()) settings[axis.name] = axis.get(resolved);
  return settings;
}

}  // namespace attnlab
