// The function behind torch.nn.functional.scaled_dot_product_attention, called without Python.
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <c10/core/InferenceMode.h>
#include <torch/headeronly/version.h>

#include "bench/peers/library.h"

namespace attnlab::peers {
namespace {

at::Tensor tensor_of(const View& view, attnlab_dtype dtype) {
  const at::ScalarType type = dtype == ATTNLAB_F32   ? at::kFloat
                              : dtype == ATTNLAB_F16 ? at::kHalf
                                                     : at::kBFloat16;
  return at::from_blob(view.data, view.shape, view.strides, at::dtype(type));
}

}  // namespace

Library library() { return {"pytorch", "PyTorch " TORCH_VERSION}; }

Call prepare_call(const attnlab_problem& problem, const QueryTile& tile) {
  at::set_num_threads(problem.threads);
  std::optional<at::Tensor> mask;
  if (tile.mask.data != nullptr) mask = tensor_of(tile.mask, problem.dtype);
  return [q = tensor_of(tile.q, problem.dtype), k = tensor_of(tile.k, problem.dtype),
          v = tensor_of(tile.v, problem.dtype), out = tensor_of(tile.out, problem.dtype), mask,
          scale = problem.scale] {
    const c10::InferenceMode without_gradients;
    out.copy_(at::scaled_dot_product_attention(q, k, v, mask, 0, false, scale));
  };
}

}  // namespace attnlab::peers
