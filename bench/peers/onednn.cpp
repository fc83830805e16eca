// oneDNN's graph API, which fuses matmul, scale, mask, softmax and matmul into one partition.
#include <map>
#include <oneapi/dnnl/dnnl_graph.hpp>

#include "bench/peers/library.h"
#include "bench/peers/query_tiles.h"
#include "core/support/error.h"

namespace attnlab::peers {
namespace {

using dnnl::graph::logical_tensor;
using dnnl::graph::op;
using ElementType = logical_tensor::data_type;

ElementType element_type(attnlab_dtype dtype) {
  if (dtype == ATTNLAB_F32) return ElementType::f32;
  return dtype == ATTNLAB_F16 ? ElementType::f16 : ElementType::bf16;
}

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

/// One tile's attention as a graph, and the memory behind its inputs and its output.
class AttentionGraph {
 public:
  AttentionGraph(const QueryTile& tile, const View& out)
      : type_(element_type(tile.step.problem.dtype)),
        score_shape_{out.shape[0], out.shape[1], out.shape[2], tile.k.shape[2]} {
    logical_tensor scores = scores_in(ElementType::f32);
    add(op(next_id_++, op::kind::MatMul, {bound(tile.folded_q()), bound(tile.k)}, {scores})
            .set_attr(op::attr::transpose_b, true));
    scores = apply(op::kind::Multiply, scores, bound_scalar(tile.step.problem.scale));
    if (tile.mask.data != nullptr) scores = apply(op::kind::Add, scores, bound(tile.mask));
    const logical_tensor weights = scores_in(type_);
    add(op(next_id_++, op::kind::SoftMax, {scores}, {weights})
            .set_attr<int64_t>(op::attr::axis, -1));
    add(op(next_id_++, op::kind::MatMul, {weights, bound(tile.v)}, {bound(out)}));
    graph_.finalize();
  }

  dnnl::graph::partition fused() {
    const std::vector<dnnl::graph::partition> partitions = graph_.get_partitions();
    if (partitions.size() != 1 || !partitions[0].is_supported()) {
      throw Unsupported("oneDNN has no fused attention for this dtype on this processor");
    }
    return partitions[0];
  }

  std::vector<dnnl::graph::tensor> tensors(const std::vector<logical_tensor>& ports) const {
    std::vector<dnnl::graph::tensor> all;
    all.reserve(ports.size());
    for (const logical_tensor& port : ports) {
      all.emplace_back(port, engine(), memory_.at(port.get_id()));
    }
    return all;
  }

 private:
  void add(const op& operation) { graph_.add_op(operation); }

  logical_tensor scores_in(ElementType type) {
    return {next_id_++, type, score_shape_, logical_tensor::layout_type::strided};
  }

  logical_tensor apply(op::kind kind, const logical_tensor& scores, const logical_tensor& operand) {
    logical_tensor result = scores_in(ElementType::f32);
    add(op(next_id_++, kind, {scores, operand}, {result}));
    return result;
  }

  logical_tensor bound(const View& view) {
    memory_[next_id_] = view.data;
    return {next_id_++, type_, logical_tensor::dims(view.shape.begin(), view.shape.end()),
            logical_tensor::dims(view.strides.begin(), view.strides.end())};
  }

  logical_tensor bound_scalar(const float& value) {
    memory_[next_id_] = const_cast<float*>(&value);
    return {next_id_++, ElementType::f32, logical_tensor::dims{1},
            logical_tensor::layout_type::strided};
  }

  ElementType type_;
  logical_tensor::dims score_shape_;
  size_t next_id_ = 0;
  dnnl::graph::graph graph_{dnnl::engine::kind::cpu};
  std::map<size_t, void*> memory_;
};

Call prepare_tile(const QueryTile& tile) {
  Shape shape = tile.folded_q().shape;
  shape[3] = tile.v.shape[3];
  const View out = allocate(tile.q.dtype, shape);
  AttentionGraph graph(tile, out);
  const dnnl::graph::partition partition = graph.fused();
  const std::vector<logical_tensor> input_ports = partition.get_input_ports();
  const std::vector<logical_tensor> output_ports = partition.get_output_ports();
  return [tile, out, compiled = partition.compile(input_ports, output_ports, engine()),
          inputs = graph.tensors(input_ports), outputs = graph.tensors(output_ports),
          stream = dnnl::stream(engine())]() mutable {
    compiled.execute(stream, inputs, outputs);
    stream.wait();
    tile.deliver(out);
  };
}

}  // namespace

Library library() {
  const dnnl_version_t& version = *dnnl_version();
  return {.name = "onednn",
          .version = fmt::format("oneDNN {}.{}.{}", version.major, version.minor, version.patch),
          .forms = {Form::folded},
          .features = tile_features};
}

Call prepare_call(const Step& step, Form /*form*/, int64_t block) {
  return prepare_tiles(step, {.block = block}, prepare_tile);
}

}  // namespace attnlab::peers
