#include "core/attention/layer.h"

#include <cmath>

#include "core/attention/terms.h"
#include "core/support/integer.h"

namespace attnlab {

double Layer::scale() const {
  return spec.scale.value_or(1 / std::sqrt(static_cast<double>(head_dim)));
}

void validate(const Spec& spec) { validate(Layer{.spec = spec}); }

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
  validate_terms(layer);
  const Spec& spec = layer.spec;
  if (spec.causal && spec.lookahead) {
    throw BadInput("lookahead cannot be combined with a causal mask: add --no-causal");
  }
  if (!spec.causal && spec.prefix > 0) throw BadInput("prefix needs a causal mask");
}

}  // namespace attnlab
