#pragma once

#include "check/diagnosis/reading.h"
#include "check/subject.h"

namespace attnlab::conformance {

/// The oracle on a case that `change` has altered, rounded like a kernel's results.
inline Output misread(Case item, const std::function<void(Case&)>& change) {
  change(item);
  const Expected result = expect(item, Tolerance::none);
  const int64_t tokens = item.q.shape()[0];
  return {{item.layer.dtype, {tokens, result.q_heads, result.v_dim}, result.out},
          {DType::f32, {tokens, result.q_heads}, result.lse}};
}

inline Judgement judge(const Case& item, const Output& output) {
  return judge(item, output, right_reading(item));
}

inline void widen_window(Case& item) {
  if (item.layer.spec.window) ++*item.layer.spec.window;
}

}  // namespace attnlab::conformance
