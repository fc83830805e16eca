#pragma once

#include "core/run_case.h"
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

}  // namespace attnlab
