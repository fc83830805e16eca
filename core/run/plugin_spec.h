// A Spec to and from the plugin interface, which marks an absent option by a number.
#pragma once

#include <attnlab/plugin.h>

#include "core/attention/layer.h"

namespace attnlab {

/// All but the scale, which also depends on the dim.
inline void write_spec(const Spec& spec, attnlab_problem& problem) {
  problem.causal = spec.causal ? 1 : 0;
  problem.prefix = spec.prefix;
  problem.window = spec.window.value_or(0);
  problem.sink_tokens = spec.sink_tokens;
  problem.lookahead = spec.lookahead.value_or(-1);
  problem.local_block = spec.local_block.value_or(0);
  problem.softcap = static_cast<float>(spec.softcap.value_or(0));
}

inline Spec read_spec(const attnlab_problem& problem) {
  const auto unless = []<class T>(int absent, T value) {
    return value == absent ? std::nullopt : std::optional<T>(value);
  };
  return {.causal = problem.causal != 0,
          .prefix = problem.prefix,
          .window = unless(0, problem.window),
          .sink_tokens = problem.sink_tokens,
          .lookahead = unless(-1, problem.lookahead),
          .local_block = unless(0, problem.local_block),
          .scale = problem.scale,
          .softcap = unless(0, double{problem.softcap})};
}

}  // namespace attnlab
