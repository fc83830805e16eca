// llama.cpp's two ways to attend: ggml_flash_attn_ext, and matrix products on a transposed V.
#include <ggml-cpp.h>
#include <ggml-cpu.h>

#include "bench/peers/library.h"
#include "bench/peers/query_tiles.h"
#include "core/support/error.h"

namespace attnlab::peers {
namespace {

ggml_type type_named(std::string_view name) {
  for (const ggml_type type :
       {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0}) {
    if (name == ggml_type_name(type)) return type;
  }
  throw Unsupported("it has no type {}", name);
}

/// Building a graph takes microseconds. Its tensors come from the heap, so tiles reuse one memory.
class TileGraph {
 public:
  TileGraph(const QueryTile& tile, const View& sink_logits)
      : tile_(tile),
        problem_(tile.step.problem),
        owner_(ggml_init({.mem_size = most_bytes()})),
        context_(owner_.get()),
        mask_(borrow(tile.mask)),
        sinks_(sink_logits.data == nullptr
                   ? nullptr
                   : borrow(dense(DType::f32, sink_logits.data, {1, 1, 1, problem_.q_heads}))) {}

  void run(Form form) {
    ggml_tensor* const result = form == Form::products ? products() : fused(form);
    ggml_cgraph* const graph = ggml_new_graph_custom(context_, most_tensors, false);
    ggml_build_forward_expand(graph, result);
    if (ggml_graph_compute_with_ctx(context_, graph, problem_.threads) != GGML_STATUS_SUCCESS)
      throw KernelFailure("ggml's graph failed");
    const View out = in_dtype(result);
    tile_.deliver(form == Form::products ? out : out.swapped(1));
  }

 private:
  static constexpr size_t most_tensors = 32;

  /// Scores, the result, a converted copy of each, and each thread's tiles.
  size_t most_bytes() const {
    const auto [batch, heads, queries, dim] = tile_.q.shape;
    const int64_t rows = batch * heads * queries + 256 * problem_.threads;
    return 2 * sizeof(float) * rows * (tile_.k.shape[2] + dim + problem_.v_dim) + (1 << 20);
  }

  ggml_tensor* borrow(const View& view) {
    if (view.data == nullptr) return nullptr;
    const bool is_quantised = view.dtype == DType::u8;
    const ggml_type type = type_named(is_quantised ? problem_.kv_format : name_of(view.dtype));
    const int64_t width = view.shape[3] * view.element_bytes /
                          static_cast<int64_t>(ggml_type_size(type)) * ggml_blck_size(type);
    ggml_set_no_alloc(context_, true);
    ggml_tensor* const tensor =
        ggml_new_tensor_4d(context_, type, width, view.shape[2], view.shape[1], view.shape[0]);
    ggml_set_no_alloc(context_, false);
    tensor->data = view.data;
    for (int axis = 1; axis < 4; ++axis)
      tensor->nb[axis] = view.strides.at(3 - axis) * view.element_bytes;
    return tensor;
  }

  /// [batch, rows, heads, v_dim]
  ggml_tensor* fused(Form form) {
    ggml_tensor* const out =
        ggml_flash_attn_ext(context_, borrow(form == Form::folded ? tile_.folded_q() : tile_.q),
                            borrow(tile_.k), borrow(tile_.v), mask_, problem_.scale, 0, 0);
    ggml_flash_attn_ext_add_sinks(out, sinks_);
    ggml_prec_set_acc(out, GGML_PREC_F32);
    return out;
  }

  /// [batch, kv_heads, rows, v_dim]
  ggml_tensor* products() {
    ggml_tensor* const scores = ggml_mul_mat(context_, borrow(tile_.k), borrow(tile_.folded_q()));
    const auto [batch, heads, queries, dim] = tile_.q.shape;
    ggml_tensor* const weights = ggml_soft_max_ext_inplace(
        context_, ggml_reshape_4d(context_, scores, scores->ne[0], queries, heads, batch), mask_,
        problem_.scale, 0);
    ggml_soft_max_add_sinks(weights, sinks_);
    return ggml_mul_mat(context_, borrow(tile_.v.swapped(2)),
                        ggml_reshape(context_, weights, scores));
  }

  /// ggml's results are float32.
  View in_dtype(const ggml_tensor* result) {
    const DType dtype = tile_.step.dtype();
    void* data = result->data;
    if (dtype != DType::f32) {
      const ggml_type type = type_named(name_of(dtype));
      data = ggml_new_tensor_1d(context_, type, ggml_nelements(result))->data;
      ggml_get_type_traits_cpu(type)->from_float(static_cast<const float*>(result->data), data,
                                                 ggml_nelements(result));
    }
    return dense(dtype, data, {result->ne[3], result->ne[2], result->ne[1], result->ne[0]});
  }

  const QueryTile& tile_;
  const attnlab_problem& problem_;
  ggml_context_ptr owner_;
  ggml_context* context_;
  ggml_tensor* mask_;
  ggml_tensor* sinks_;
};

}  // namespace

Library library() {
  return {.name = "ggml",
          .version = fmt::format("ggml {}", ggml_version()),
          .forms = {Form::grouped, Form::folded, Form::products},
          .features = tile_features | ATTNLAB_SINK_LOGITS | ATTNLAB_KV_DTYPE,
          .kv_formats = "q8_0,q4_0"};
}

Call prepare_call(const Step& step, Form form, int64_t block) {
  const bool has_sinks = step.buffers.sink_logits != nullptr;
  if (form == Form::folded && has_sinks) throw Unsupported("folded heads have one sink logit");
  if (form == Form::products && step.kv_dtype() == DType::u8)
    throw Unsupported("a quantised V cannot be transposed");
  const View sink_logits = has_sinks ? step.sink_logits(DType::f32) : View{};
  const TileOptions options{.block = block,
                            .q_dtype = DType::f32,
                            .mask_dtype = form == Form::products ? DType::f32 : DType::f16,
                            .transposes_v = form == Form::products};
  return prepare_tiles(step, options, [&](const QueryTile& tile) {
    return [tile, sink_logits, form] { TileGraph(tile, sink_logits).run(form); };
  });
}

}  // namespace attnlab::peers
