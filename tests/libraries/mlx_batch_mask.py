"""Shows without attnlab whether mlx-lm's quantised attention gives each request its own mask.

Two requests have the values 0 and 1 at equal scores, and the first request's 0 is padding. So each
head of the first should give 1, and each head of the second 0.5.
"""

import mlx.core as mx
from mlx_lm.models.base import create_causal_mask, scaled_dot_product_attention
from mlx_lm.models.cache import QuantizedKVCache

cache = QuantizedKVCache(bits=8)
v = mx.broadcast_to(mx.array([0.0, 1.0])[:, None], (2, 2, 2, 64))
keys, values = cache.update_and_fetch(mx.zeros_like(v), v)
mask = create_causal_mask(1, offset=1, left_padding=mx.array([1, 0]))
out = scaled_dot_product_attention(mx.zeros((2, 4, 1, 64)), keys, values, cache, 1.0, mask)
print(out[:, :, 0, 0].round(3).tolist())
