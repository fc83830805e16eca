#include "core/attention/layer.h"

#include <cmath>

#include "core/support/integer.h"

namespace attnlab {
namespace {

// Kernels take these as float32.
void require_finite(const char* name, double value) {
  if (!std::isfinite(static_cast<float>(value))) {
    throw BadInput("{} must be a finite float32 value, got {}", name, value);
  }
}

void require_positive(const char* name, double value) {
  require_finite(name, value);
  if (value < smallest_normal(DType::f32)) {
    throw BadInput("{} must be positive, got {}", name, value);
  }
}

void require_per_head(const char* name, const std::vector<float>& values, int64_t q_heads) {
  if (!values.empty() && std::ssize(values) != q_heads) {
    throw BadInput("{} has {} values, expected one for each of {} query heads", name, values.size(),
                   q_heads);
  }
}

}  // namespace

double Layer::scale() const {
  return spec.scale.value_or(1 / std::sqrt(static_cast<double>(head_dim)));
}

void validate(const Spec& spec) {
  if (spec.window && *spec.window < 1) {
    throw BadInput(
        "window must be at least 1, got {}: it counts the query's own token, and 'none' turns it "
        "off",
        *spec.window);
  }
  require_range("window", spec.window.value_or(1), 1, max_position);
  require_range("prefix", spec.prefix, 0, max_position);
  require_range("sink_tokens", spec.sink_tokens, 0, max_position);
  require_range("lookahead", spec.lookahead.value_or(0), 0, max_position);
  require_range("local_block", spec.local_block.value_or(1), 1, max_position);
  require_finite("scale", spec.scale.value_or(1));
  require_positive("softcap", spec.softcap.value_or(1));
  if (spec.causal && spec.lookahead) {
    throw BadInput("lookahead cannot be combined with a causal mask: add --no-causal");
  }
  if (!spec.causal && spec.prefix > 0) throw BadInput("prefix needs a causal mask");
}

void validate(const Layer& layer) {
  require_range("q_heads", layer.q_heads, 1, max_heads);
  require_range("kv_heads", layer.kv_heads, 1, max_heads);
  require_range("head_dim", layer.head_dim, 1, max_dim);
  require_range("v_dim", layer.v_dim, 1, max_dim);
  if (layer.q_heads % layer.kv_heads != 0) {
    throw BadInput("kv_heads ({}) must divide q_heads ({})", layer.kv_heads, layer.q_heads);
  }
  if (!is_float(layer.dtype) || layer.dtype == DType::fp8) {
    throw BadInput("dtype must be f32, f16 or bf16, got {}", name_of(layer.dtype));
  }
  require_positive("k_scale", layer.k_scale);
  require_positive("v_scale", layer.v_scale);
  require_per_head("alibi_slopes", layer.alibi_slopes, layer.q_heads);
  require_per_head("sink_logits", layer.sink_logits, layer.q_heads);
  for (const float slope : layer.alibi_slopes) require_finite("each of alibi_slopes", slope);
  for (const float logit : layer.sink_logits) {
    if (logit != -INFINITY) require_finite("each of sink_logits", logit);
  }
  validate(layer.spec);
}

}  // namespace attnlab
