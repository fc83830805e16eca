#pragma once

#include <cmath>

#include "core/run/run_case.h"
#include "kernels/registry.h"
#include "tests/support/assertions.h"

namespace attnlab {

inline std::unique_ptr<Kernel> make_cuda_kernel(DeviceKind device,
                                                const std::string& name = "cuda") {
  for (auto& kernel : make_kernels(device)) {
    if (kernel->info().name == name) return std::move(kernel);
  }
  throw Unsupported("the module has no kernel named {}", name);
}

inline Layer one_kv_head(int64_t group, int64_t dim, const Spec& spec = {}) {
  return {.q_heads = group, .kv_heads = 1, .head_dim = dim, .v_dim = dim, .spec = spec};
}

inline Layer with_every_option(int64_t dim, DType dtype) {
  Layer layer = one_kv_head(3, dim, {.window = 90, .sink_tokens = 3, .softcap = 2});
  layer.kv_dtype = layer.dtype = dtype;
  layer.alibi_slopes = {0.01F, 0, 0.05F};
  layer.sink_logits = {3, -INFINITY, -1};
  return layer;
}

inline Layer fp8_layer(Layer layer) {
  layer.kv_dtype = DType::fp8;
  layer.k_scale = 0.02F;
  layer.v_scale = 0.7F;
  return layer;
}

}  // namespace attnlab
