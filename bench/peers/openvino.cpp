// The paged attention behind OpenVINO GenAI's continuous batching. The operator has no public
// header, so its model is given as text.
#include <openvino/core/version.hpp>
#include <openvino/runtime/core.hpp>

#include <cstring>

#include "bench/peers/library.h"
#include "core/support/error.h"
#include "core/support/integer.h"

namespace attnlab::peers {
namespace {

/// The only size that the CPU's operator takes.
constexpr int64_t block_keys = 32;

/// The operator's inputs, by their places. The others serve cache eviction and sparse attention.
enum Input {
  query,
  key,
  value,
  key_cache,
  value_cache,
  past_lens,
  subsequence_begins,
  block_indices,
  block_indices_begins,
  scale,
  sliding_window,
  alibi_slopes,
  max_context_len,
  rotation_trig_lut = 16,
  xattention_threshold,
  xattention_block_size,
  xattention_stride,
  sinks,
  adaptive_rkv_start_size,
  qq_bias = 26,
  qq_bias_begins,
  input_count
};
using Inputs = std::array<ov::Tensor, input_count>;

ov::element::Type element_type(DType dtype) {
  return ov::element::Type(std::string(name_of(dtype)));
}

template <class T>
ov::Tensor tensor_of(const std::vector<T>& values, const ov::Shape& shape) {
  ov::Tensor tensor(ov::element::from<T>(), shape);
  std::ranges::copy(values, tensor.data<T>());
  return tensor;
}

template <class T>
ov::Tensor list(const std::vector<T>& values) {
  return tensor_of(values, {values.size()});
}

ov::Tensor scalar(int64_t value) {
  return tensor_of<std::int32_t>({static_cast<std::int32_t>(value)}, {});
}

/// The view's last `rank` axes.
ov::Tensor borrow(const View& view, int rank) {
  return {element_type(view.dtype), ov::Shape(view.shape.end() - rank, view.shape.end()),
          view.data};
}

Inputs with_everything_off() {
  Inputs inputs;
  inputs.fill(list<std::int32_t>({}));
  for (const Input each : {alibi_slopes, rotation_trig_lut, xattention_threshold, sinks})
    inputs.at(each) = list<float>({});
  for (const Input each : {xattention_block_size, xattention_stride, adaptive_rkv_start_size})
    inputs.at(each) = scalar(0);
  inputs[qq_bias] = list<std::uint8_t>({});
  return inputs;
}

/// The step's cache in the operator's blocks. A request's keys start at its first visible block.
class BlockCache {
 public:
  explicit BlockCache(const Step& step) {
    for (int64_t request = 0; request < step.batch(); ++request) {
      first_keys_.push_back(step.first_visible(request, 0) / block_keys * block_keys);
      begins_.push_back(begins_.back() +
                        ceil_div(step.requests[request].kv_len - first_keys_.back(), block_keys));
    }
    k_ = copy(step, Side::k);
    v_ = copy(step, Side::v);
  }

  void describe(const Step& step, Inputs& inputs) const {
    std::vector<std::int32_t> past, token_begins{0}, blocks(begins_.back());
    std::iota(blocks.begin(), blocks.end(), 0);
    int64_t longest = 0;
    for (int64_t request = 0; request < step.batch(); ++request) {
      const attnlab_sequence& sequence = step.requests[request];
      past.push_back(sequence.q_offset - first_keys_[request]);
      token_begins.push_back(token_begins.back() + sequence.q_len);
      longest = std::max(longest, past.back() + sequence.q_len);
    }
    inputs[key_cache] = borrow(k_, 4);
    inputs[value_cache] = borrow(v_, 4);
    inputs[past_lens] = list(past);
    inputs[subsequence_begins] = list(token_begins);
    inputs[block_indices] = list(blocks);
    inputs[block_indices_begins] = list(begins_);
    inputs[max_context_len] = scalar(longest);
  }

 private:
  /// [blocks, kv_heads, block_keys, dim]
  View copy(const Step& step, Side side) const {
    View to = allocate(
        step.dtype(), {begins_.back(), step.problem.kv_heads, block_keys, step.row_elements(side)});
    for (int64_t request = 0; request < step.batch(); ++request) {
      for (int64_t row = 0; row < (begins_[request + 1] - begins_[request]) * block_keys; ++row) {
        for (int64_t head = 0; head < to.shape[1]; ++head) {
          std::memcpy(to.at(begins_[request] + row / block_keys, head, row % block_keys),
                      step.cached(side, request, first_keys_[request] + row, head),
                      to.shape[3] * to.element_bytes);
        }
      }
    }
    return to;
  }

  std::vector<int64_t> first_keys_;
  std::vector<std::int32_t> begins_{0};  ///< each request's first block, and the end of the last
  View k_, v_;
};

/// For each request, which of its drafts each draft sees.
void describe_trees(const Step& step, Inputs& inputs) {
  std::vector<std::uint8_t> seen;
  std::vector<std::int32_t> begins{0};
  for (const attnlab_sequence& request : step.requests) {
    seen.resize(seen.size() + request.q_len * request.q_len);
    for (int64_t row = 0; row < request.q_len; ++row) {
      for (const int64_t draft : step.lineage(request, row))
        seen[begins.back() + row * request.q_len + draft] = 1;
    }
    begins.push_back(std::ssize(seen));
  }
  inputs[qq_bias] = list(seen);
  inputs[qq_bias_begins] = list(begins);
}

/// Each input is a parameter, whose first axis is left open as an engine would leave it.
std::string model_text(const Inputs& inputs) {
  std::string layers, ports, edges;
  for (size_t id = 0; id < inputs.size(); ++id) {
    const ov::Shape& shape = inputs[id].get_shape();
    std::string dims = shape.empty() ? "" : "?";
    for (size_t axis = 1; axis < shape.size(); ++axis) dims += fmt::format(",{}", shape[axis]);
    layers += fmt::format(
        R"(<layer id="{0}" name="in{0}" type="Parameter" version="opset1">)"
        R"(<data shape="{1}" element_type="{2}"/><output><port id="0" precision="UNSPECIFIED"/></output></layer>)",
        id, dims, inputs[id].get_element_type().get_type_name());
    ports += fmt::format(R"(<port id="{}"/>)", id);
    edges +=
        fmt::format(R"(<edge from-layer="{0}" from-port="0" to-layer="100" to-port="{0}"/>)", id);
  }
  return fmt::format(
      R"(<net name="attention" version="11"><layers>{})"
      R"(<layer id="100" name="attention" type="PagedAttentionExtension" version="extension">)"
      R"(<data write_kv_cache="true"/><input>{}</input>)"
      R"(<output><port id="100" precision="UNSPECIFIED"/></output></layer>)"
      R"(<layer id="101" name="out" type="Result" version="opset1"><input><port id="0"/></input></layer>)"
      R"(</layers><edges>{}<edge from-layer="100" from-port="100" to-layer="101" to-port="0"/></edges></net>)",
      layers, ports, edges);
}

ov::InferRequest compile(const Step& step, const Inputs& inputs) {
  static ov::Core core;
  core.get_versions("CPU");  // loads the device's plugin, which makes the operator known
  const std::shared_ptr<ov::Model> model = core.read_model(model_text(inputs), ov::Tensor());
  ov::RTMap& facts = model->get_result()->get_input_node_ptr(0)->get_rt_info();
  facts["num_k_heads"] = facts["num_v_heads"] = static_cast<size_t>(step.problem.kv_heads);
  facts["k_head_size"] = static_cast<size_t>(step.problem.head_dim);
  facts["v_head_size"] = static_cast<size_t>(step.problem.v_dim);
  const ov::element::Type type = element_type(step.dtype());
  try {
    return core
        .compile_model(model, "CPU", ov::hint::inference_precision(type),
                       ov::hint::kv_cache_precision(type),
                       ov::inference_num_threads(step.problem.threads),
                       ov::hint::enable_hyper_threading(true), ov::hint::enable_cpu_pinning(false))
        .create_infer_request();
  } catch (const ov::Exception& refusal) {
    throw Unsupported("it does not compile this on this processor: {}", refusal.what());
  }
}

}  // namespace

Library library() {
  return {.name = "openvino",
          .version = fmt::format("OpenVINO {}.{}.{}", OPENVINO_VERSION_MAJOR,
                                 OPENVINO_VERSION_MINOR, OPENVINO_VERSION_PATCH),
          .forms = {Form::whole},
          .features = ATTNLAB_WINDOW | ATTNLAB_V_DIM | ATTNLAB_TREE | ATTNLAB_SINK_LOGITS};
}

Call prepare_call(const Step& step, Form /*form*/, int64_t /*block*/) {
  Inputs inputs = with_everything_off();
  inputs[query] = borrow(step.q(), 2);
  inputs[key] = borrow(step.appended(Side::k), 2);
  inputs[value] = borrow(step.appended(Side::v), 2);
  inputs[scale] = tensor_of<float>({step.problem.scale}, {});
  inputs[sliding_window] = scalar(step.problem.window);
  if (const float* const logits = step.buffers.sink_logits)
    inputs[sinks] = borrow(dense(DType::f32, logits, {1, step.problem.q_heads, 1, 1}), 4);
  if (step.buffers.parents != nullptr) describe_trees(step, inputs);
  const BlockCache cache(step);
  cache.describe(step, inputs);

  ov::InferRequest request = compile(step, inputs);
  for (size_t place = 0; place < inputs.size(); ++place)
    request.set_input_tensor(place, inputs[place]);
  request.set_output_tensor(borrow(step.out(), 2));
  return [cache, request]() mutable { request.infer(); };
}

}  // namespace attnlab::peers
