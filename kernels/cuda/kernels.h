// The module's kernels, and the adapter that puts a C++ plan behind the plugin interface.
#pragma once

#include <cstring>

#include "kernels/cuda/append.h"
#include "kernels/cuda/merge.h"

namespace attnlab::cuda {

extern const attnlab_kernel tiled_kernel, hopper_kernel, simple_kernel;

/// The features that all three have.
constexpr uint64_t common_features =
    ATTNLAB_WINDOW | ATTNLAB_SINK_TOKENS | ATTNLAB_NON_CAUSAL | ATTNLAB_PREFIX | ATTNLAB_LOOKAHEAD |
    ATTNLAB_LOCAL_BLOCK | ATTNLAB_SOFTCAP | ATTNLAB_ALIBI | ATTNLAB_SINK_LOGITS | ATTNLAB_Q_OFFSET |
    ATTNLAB_EMPTY_ROWS | ATTNLAB_BATCH_INVARIANT | ATTNLAB_LSE | ATTNLAB_SPANS;

/// Those that `cuda-hopper` lacks.
constexpr uint64_t cache_features = ATTNLAB_V_DIM | ATTNLAB_KV_DTYPE | ATTNLAB_LATENT |
                                    ATTNLAB_INDICES | ATTNLAB_EXTRA_KEYS | ATTNLAB_TREE;

/// A caller may have been compiled before a struct grew. The fields that it lacks are zero.
template <class Struct>
Struct completed(const Struct* given) {
  Struct whole{};
  std::memcpy(&whole, given, std::min(given->size, sizeof whole));
  return whole;
}

/// Gives `kernel` its functions. An AttendPlan is built from a problem, or throws, and has
/// workspace_bytes(), variant() and run(problem, buffers).
template <class AttendPlan>
constexpr attnlab_kernel with_functions(attnlab_kernel kernel) {
  struct State {
    AttendPlan attend;
    AppendPlan append;
  };
  kernel.size = sizeof kernel;
  kernel.plan = [](const attnlab_problem* problem, attnlab_plan* plan, attnlab_message* message) {
    return guarded(message, [&] {
      const attnlab_problem whole = completed(problem);
      std::unique_ptr<State> state(new State{AttendPlan(whole), AppendPlan(whole)});
      plan->workspace_bytes = state->attend.workspace_bytes();
      state->attend.variant().copy(plan->variant, sizeof plan->variant - 1);
      plan->state = state.release();
    });
  };
  kernel.release = [](attnlab_plan* plan) { delete static_cast<State*>(plan->state); };
  kernel.append = [](auto* problem, auto* plan, auto* buffers, attnlab_message* message) {
    return guarded(message, [&] {
      static_cast<State*>(plan->state)->append.run(completed(problem), completed(buffers));
    });
  };
  kernel.attend = [](auto* problem, auto* plan, auto* buffers, attnlab_message* message) {
    return guarded(message, [&] {
      static_cast<State*>(plan->state)->attend.run(completed(problem), completed(buffers));
    });
  };
  kernel.merge = merge_parts;
  return kernel;
}

}  // namespace attnlab::cuda
