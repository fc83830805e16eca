// PyTorch's operators, called without Python.
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <c10/core/InferenceMode.h>
#include <torch/headeronly/version.h>

#include "bench/peers/library.h"
#include "bench/peers/query_tiles.h"
#include "core/support/error.h"

namespace attnlab::peers {
namespace {

at::Tensor tensor_of(const View& view) {
  const at::ScalarType type = view.dtype == DType::f32   ? at::kFloat
                              : view.dtype == DType::f16 ? at::kHalf
                                                         : at::kBFloat16;
  return at::from_blob(view.data, view.shape, view.strides, at::dtype(type));
}

View view_of(const at::Tensor& tensor, DType dtype) {
  View view{dtype, static_cast<std::byte*>(tensor.data_ptr())};
  std::ranges::copy(tensor.sizes(), view.shape.begin());
  std::ranges::copy(tensor.strides(), view.strides.begin());
  return view;
}

class TileCall {
 public:
  TileCall(const QueryTile& tile, Form form)
      : tile_(tile),
        form_(form),
        scale_(tile.step.problem.scale),
        q_(tensor_of(form == Form::grouped ? tile.q : tile.folded_q())),
        k_(tensor_of(tile.k)),
        v_(tensor_of(tile.v)) {
    if (tile.mask.data != nullptr) mask_ = tensor_of(tile.mask.rows(0, q_.size(2)));
    if (tile.step.buffers.sink_logits == nullptr) return;
    if (form == Form::products || v_.size(3) != k_.size(3))
      throw Unsupported("sink logits need the lse of its fused attention, which needs equal dims");
    sink_logits_ = tensor_of(tile.step.sink_logits(DType::f32))
                       .repeat({1, 1, tile.queries(), 1})
                       .view({1, q_.size(1), q_.size(2)});
  }

  void operator()() const {
    const c10::InferenceMode without_gradients;
    const at::Tensor out = form_ == Form::products ? products()
                           : sink_logits_          ? with_sinks()
                                                   : fused();
    tile_.deliver(view_of(out, tile_.q.dtype));
  }

 private:
  at::Tensor fused() const {
    return at::scaled_dot_product_attention(q_, k_, v_, mask_, 0, false, scale_,
                                            form_ == Form::grouped);
  }

  /// A sink takes the share sigmoid(logit - lse) of a row's weight.
  at::Tensor with_sinks() const {
    const auto [out, lse] =
        at::_scaled_dot_product_flash_attention_for_cpu(q_, k_, v_, 0, false, mask_, scale_);
    return out.mul_(lse.sub(*sink_logits_).sigmoid_().unsqueeze(3));
  }

  at::Tensor products() const {
    const at::Tensor scores = q_.mul(scale_).matmul(k_.transpose(2, 3));
    if (mask_) scores.add_(*mask_);
    return scores.softmax(3).matmul(v_);
  }

  QueryTile tile_;
  Form form_;
  double scale_;
  at::Tensor q_, k_, v_;
  std::optional<at::Tensor> mask_, sink_logits_;
};

}  // namespace

Library library() {
  return {.name = "pytorch",
          .version = "PyTorch " TORCH_VERSION,
          .forms = {Form::folded, Form::grouped, Form::products},
          .features = tile_features | ATTNLAB_SINK_LOGITS};
}

Call prepare_call(const Step& step, Form form, int64_t block) {
  at::set_num_threads(step.problem.threads);
  return prepare_tiles(step, {.block = block},
                       [form](const QueryTile& tile) { return TileCall(tile, form); });
}

}  // namespace attnlab::peers
