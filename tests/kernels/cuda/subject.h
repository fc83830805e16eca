#pragma once

#include "core/run_case.h"
#include "kernels/registry.h"
#include "tests/support/assertions.h"

namespace attnlab {

inline std::unique_ptr<Kernel> make_tiled_kernel(DeviceKind device) {
  for (auto& kernel : make_kernels(device)) {
    if (kernel->info().name == "cuda") return std::move(kernel);
  }
  throw Unsupported("the module has no kernel named cuda");
}

inline Layer one_kv_head(int64_t group, int64_t dim, const Spec& spec = {}) {
  return {.q_heads = group, .kv_heads = 1, .head_dim = dim, .v_dim = dim, .spec = spec};
}

}  // namespace attnlab
