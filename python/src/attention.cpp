#include <mutex>

#include "check/files/files.h"
#include "core/attention/terms.h"
#include "core/cache/cache_side.h"
#include "kernels/attend.h"
#include "kernels/catalog.h"
#include "python/src/bindings.h"
#include "python/src/calls.h"
#include "scenarios/axes.h"

namespace attnlab::python {
namespace {

/// Takes the options of attention out of `settings`, and leaves those of the kernel and the cache.
Case take_case(const HostArrays& arrays, Settings& settings,
               const std::optional<std::string>& dtype) {
  LayerSettings attention;
  for (const auto& [name, text] : Settings(settings)) {
    const AxisGroup group = find_axis(name).group;
    if (group == AxisGroup::attention || name == "v_dim") {
      attention.insert(settings.extract(name));
    } else if (group == AxisGroup::model || group == AxisGroup::workload) {
      throw BadInput("{} is not an option here: it follows from the arrays", name);
    }
  }
  TensorFile file = to_tensor_file(arrays);
  if (dtype) round_inputs(file, *dtype);
  return to_case(std::move(file), attention);
}

std::pair<nb::tuple, nb::tuple> run_attention(const HostArrays& arrays, Settings settings,
                                              const std::optional<std::string>& dtype) {
  const Case item = take_case(arrays, settings, dtype);
  const Point how = to_point(settings);
  Catalog catalog;
  const Kernel& kernel = catalog.open(how.kernel);
  TensorFile results;
  {
    const Interruptible scope;
    // A device has one stream and one set of counters.
    static std::mutex one_at_a_time;
    std::unique_lock lock(one_at_a_time, std::defer_lock);
    if (kernel.device().info().kind != DeviceKind::cpu) lock.lock();
    results = attend(kernel, item, how.run);
  }
  return {to_raw(std::move(results.tensors.at("out"))),
          to_raw(std::move(results.tensors.at("lse")))};
}

std::pair<bool, std::string> judge_result(const HostArrays& arrays, Settings settings,
                                          const std::optional<std::string>& dtype, bool strict) {
  conformance::Conventions conventions = conformance::take_conventions(settings);
  conventions.precision.tensor_cores = true;
  const Case item = take_case(arrays, settings, dtype);
  if (!settings.empty())
    throw BadInput("{} is not an option of attention", settings.begin()->first);
  const Interruptible scope;
  conformance::CheckResult result = conformance::judge_dump(item, conventions);
  result.name = "result";
  const bool accepted = !result.judgement.fails(strict) && !result.judgement.undecided;
  return {accepted, format_text(conformance::report_of("out", std::move(result), strict))};
}

/// A layer with one head, whose cache takes rows of `dim` channels as the settings say.
Layer layer_for_rows(Settings settings, int64_t dim) {
  settings["head_dim"] = to_text(dim);
  const Layer layer = to_point(settings).layer;
  validate(layer);
  return layer;
}

Tensor as_rows(Tensor tensor, const char* name) {
  if (tensor.shape().empty() || tensor.shape().back() == 0)
    throw BadInput("{} has no channels", name);
  tensor.reshape({tensor.elements() / tensor.shape().back(), tensor.shape().back()});
  return tensor;
}

nb::tuple quantize(const HostArray& array, const Settings& settings) {
  const Tensor given = as_rows(to_tensor(array), "x");
  const Layer layer = layer_for_rows(settings, given.shape()[1]);
  const Tensor vectors = given.as(layer.dtype);
  const CacheSide side(layer, {}, {}, Side::k);
  Tensor rows(DType::u8, {given.shape()[0], side.codec().bytes()});
  for (int64_t row = 0; row < rows.shape()[0]; ++row)
    std::copy_n(side.encoded(vectors.row(row)), rows.row_bytes(), rows.row(row));
  return to_raw(std::move(rows));
}

nb::tuple dequantize(const HostArray& array, const Settings& settings, int64_t dim) {
  const Tensor rows = as_rows(to_tensor(array), "rows");
  const Layer layer = layer_for_rows(settings, dim);
  const RowCodec codec = layer.codec(Side::k);
  if (rows.row_bytes() != codec.bytes()) {
    throw BadInput("{} stores {} channels in {} bytes, but the rows have {}",
                   to_text(layer.kv_dtype), dim, codec.bytes(), rows.row_bytes());
  }
  Tensor vectors(DType::f32, {rows.shape()[0], dim});
  std::vector<double> values(dim);
  for (int64_t row = 0; row < rows.shape()[0]; ++row) {
    codec.decode(rows.row(row), values);
    for (double& value : values) value *= layer.k_scale;
    narrow(DType::f32, values, vectors.row(row));
  }
  return to_raw(std::move(vectors));
}

}  // namespace

void bind_attention(nb::module_& module) {
  const auto names = [](auto&& rows) {
    nb::list all;
    for (const auto& row : rows) all.append(row.term.name);
    return all;
  };
  module.attr("scalar_terms") = names(case_terms());
  module.attr("head_terms") = names(head_terms());
  module.attr("query_terms") = names(query_terms());
  module.attr("key_terms") = names(key_terms());
  module.def("quantize", quantize);
  module.def("dequantize", dequantize);
  module.def("attention", run_attention, nb::arg(), nb::arg(), nb::arg().none());
  module.def("judge", judge_result, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace attnlab::python
