// ONNX Runtime's GroupQueryAttention, and the Attention of the ONNX standard.
#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <cstdlib>

#include "bench/peers/dense_cache.h"
#include "bench/peers/library.h"
#include "bench/peers/query_tiles.h"
#include "core/support/error.h"

namespace attnlab::peers {
namespace {

/// An operator's input or output, in a shape of its own if given. One with no data is an
/// optional input that is left out.
struct Port {
  View view;
  std::vector<int64_t> shape{view.shape.begin(), view.shape.end()};
};

ONNXTensorElementDataType element_type(DType dtype) {
  if (dtype == DType::i32) return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32;
  return dtype == DType::f32 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT
                             : ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16;
}

/// Sessions that exist at one time share its threads.
Ort::Env environment(int threads) {
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);  // its makers' builds would report to them
  Ort::ThreadingOptions options;
  options.SetGlobalIntraOpNumThreads(threads).SetGlobalInterOpNumThreads(1);
  return {options, ORT_LOGGING_LEVEL_ERROR};
}

/// A model of one operator, bound to its tensors.
class Operator {
 public:
  explicit Operator(const attnlab_problem& problem) : environment_(environment(problem.threads)) {
    attributes_.emplace_back("scale", &problem.scale, 1, ORT_OP_ATTR_FLOAT);
  }

  void set(const char* name, int64_t value) {
    attributes_.emplace_back(name, &value, 1, ORT_OP_ATTR_INT);
  }

  void compile(const char* domain, const char* type, const std::vector<Port>& inputs,
               const std::vector<Port>& outputs) {
    std::vector<Ort::ValueInfo> graph_inputs, graph_outputs;
    const std::vector<std::string> input_names = add(inputs, "in", inputs_, graph_inputs);
    Ort::Node node(type, domain, type, input_names, add(outputs, "out", outputs_, graph_outputs),
                   attributes_);
    Ort::Graph graph;
    graph.SetInputs(graph_inputs);
    graph.SetOutputs(graph_outputs);
    graph.AddNode(node);
    Ort::Model model({{"", 23}, {"com.microsoft", 1}});
    model.AddGraph(graph);
    Ort::SessionOptions options;
    options.DisablePerSessionThreads();
    session_ = Ort::Session(environment_, model, options);
    binding_ = Ort::IoBinding(session_);
    for (const auto& [name, value] : inputs_) binding_.BindInput(name.c_str(), value);
    for (const auto& [name, value] : outputs_) binding_.BindOutput(name.c_str(), value);
  }

  void run() { session_.Run(Ort::RunOptions(), binding_); }

 private:
  using Values = std::vector<std::pair<std::string, Ort::Value>>;

  /// Returns the ports' names.
  std::vector<std::string> add(const std::vector<Port>& ports, const char* prefix, Values& values,
                               std::vector<Ort::ValueInfo>& declared) {
    const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    std::vector<std::string> names;
    for (const auto& [view, shape] : ports) {
      names.push_back(view.data == nullptr ? "" : fmt::format("{}{}", prefix, names.size()));
      if (view.data == nullptr) continue;
      const Ort::TensorTypeAndShapeInfo info(element_type(view.dtype), shape);
      declared.emplace_back(names.back(),
                            Ort::TypeInfo::CreateTensorInfo(info.GetConst()).GetConst());
      values.emplace_back(
          names.back(),
          Ort::Value::CreateTensor(memory, view.data, info.GetElementCount() * view.element_bytes,
                                   shape.data(), shape.size(), element_type(view.dtype)));
      views_.push_back(view);
    }
    return names;
  }

  Ort::Env environment_;
  std::vector<Ort::OpAttr> attributes_;
  std::vector<View> views_;
  Values inputs_, outputs_;
  Ort::Session session_{nullptr};
  Ort::IoBinding binding_{nullptr};
};

Port filled(int64_t count, int64_t value) {
  const View view = allocate(DType::i32, {1, 1, 1, count});
  std::fill_n(reinterpret_cast<std::int32_t*>(view.data), count, value);
  return {view, {count}};
}

/// The requests are alike. The cache is both input and output, so that it is appended to in place.
Call prepare_grouped(const Step& step) {
  const attnlab_problem& problem = step.problem;
  const DenseCache cache =
      make_dense_cache(step, {step.first_visible(0, 0), step.requests[0].kv_len});
  const auto tokens = [&](const View& view) {
    return Port{view, {step.batch(), step.requests[0].q_len, view.shape[3]}};
  };
  const int64_t keys = cache.k.shape[2];
  std::vector<Port> inputs{tokens(step.q()),
                           tokens(step.appended(Side::k)),
                           tokens(step.appended(Side::v)),
                           {cache.k},
                           {cache.v},
                           filled(step.batch(), keys - 1),
                           filled(1, keys)};
  if (step.buffers.sink_logits != nullptr) {
    constexpr size_t head_sink = 11;
    inputs.resize(head_sink);
    inputs.push_back({step.sink_logits(step.dtype()), {problem.q_heads}});
  }
  const auto attention = std::make_shared<Operator>(problem);
  attention->set("num_heads", problem.q_heads);
  attention->set("kv_num_heads", problem.kv_heads);
  if (problem.window != 0) attention->set("local_window_size", problem.window);
  attention->compile("com.microsoft", "GroupQueryAttention", inputs,
                     {tokens(step.out()), {cache.k}, {cache.v}});
  return [attention] { attention->run(); };
}

Call prepare_whole(const Step& step) {
  if ((step.problem.features & tile_features & ~ATTNLAB_WINDOW) != 0)
    throw Unsupported("GroupQueryAttention takes only plain keys of one dim");
  std::vector<Call> calls;
  for (const Step& run : step.alike_runs()) {
    // It takes a prompt after a context only in a batch of 1.
    const attnlab_sequence& first = run.requests[0];
    const size_t count = first.q_len > 1 && first.q_offset > 0 ? 1 : run.batch();
    for (size_t done = 0; done < run.requests.size(); done += count)
      calls.push_back(
          prepare_grouped({run.problem, run.buffers, run.requests.subspan(done, count)}));
  }
  return in_turn(std::move(calls));
}

/// Its tensors have no strides, so a tile that sees only some of the keys gets a copy of those.
View without_gaps(const View& view) {
  if (view.strides == dense(view.dtype, view.data, view.shape).strides) return view;
  View copy = allocate(view.dtype, view.shape);
  for (int64_t request = 0; request < view.shape[0]; ++request) {
    for (int64_t head = 0; head < view.shape[1]; ++head)
      std::copy_n(view.at(request, head, 0), copy.strides[1] * copy.element_bytes,
                  copy.at(request, head, 0));
  }
  return copy;
}

Call prepare_folded(const QueryTile& tile) {
  const View q = tile.folded_q();
  const View out = allocate(q.dtype, {q.shape[0], q.shape[1], q.shape[2], tile.v.shape[3]});
  const auto attention = std::make_shared<Operator>(tile.step.problem);
  attention->compile("", "Attention",
                     {{q}, {without_gaps(tile.k)}, {without_gaps(tile.v)}, {tile.mask}}, {{out}});
  return [attention, tile, out] {
    attention->run();
    tile.deliver(out);
  };
}

}  // namespace

Library library() {
  return {.name = "onnxruntime",
          .version = "ONNX Runtime " + Ort::GetVersionString(),
          .forms = {Form::whole, Form::folded},
          .features = ATTNLAB_WINDOW | ATTNLAB_V_DIM | ATTNLAB_TREE | ATTNLAB_SINK_LOGITS,
          .dtypes = ATTNLAB_F32 | ATTNLAB_F16};
}

Call prepare_call(const Step& step, Form form, int64_t block) {
  if (form == Form::whole) return prepare_whole(step);
  if (step.buffers.sink_logits != nullptr) throw Unsupported("Attention has no sink logits");
  return prepare_tiles(step, {.block = block}, prepare_folded);
}

}  // namespace attnlab::peers
