#include "core/attention/layer.h"

#include <cmath>

#include "core/attention/terms.h"
#include "core/support/integer.h"

namespace attnlab {
namespace {

void validate_cache(const Layer& layer) {
  if (layer.latent && layer.v_dim > layer.head_dim) {
    throw BadInput("a latent V is a part of K, so v_dim ({}) cannot exceed head_dim ({})",
                   layer.v_dim, layer.head_dim);
  }
  if (layer.latent && layer.v_scale != 1 && layer.v_scale != layer.k_scale)
    throw BadInput("a latent V is a part of K, so it has k_scale and no v_scale of its own");
  if (!layer.kv_dtype.has_tensor_scale() && (layer.k_scale != 1 || layer.v_scale != 1)) {
    throw BadInput("{} has scales of its own, and no k_scale or v_scale", to_text(layer.kv_dtype));
  }
  for (const Side side : layer.stored_sides()) layer.codec(side);
}

}  // namespace

double Layer::scale() const {
  return spec.scale.value_or(1 / std::sqrt(static_cast<double>(head_dim)));
}

std::span<const Side> Layer::stored_sides() const {
  static constexpr std::array both{Side::k, Side::v};
  return std::span(both).first(latent ? 1 : 2);
}

Layer without_conversion(Layer layer) {
  layer.kv_dtype = layer.dtype;
  layer.k_scale = layer.v_scale = 1;
  return layer;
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
  if (!is_float(layer.dtype) || is_byte_float(layer.dtype)) {
    throw BadInput("dtype must be f32, f16 or bf16, got {}", name_of(layer.dtype));
  }
  validate_terms(layer);
  validate_cache(layer);
  const Spec& spec = layer.spec;
  if (spec.causal && spec.lookahead) {
    throw BadInput("lookahead cannot be combined with a causal mask: add --no-causal");
  }
  if (!spec.causal && spec.prefix > 0) throw BadInput("prefix needs a causal mask");
}

}  // namespace attnlab
