"""transformers' sliding-window caches and masks, put together as its models do."""

from collections import defaultdict
from functools import partial

from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import DynamicCache, MistralConfig, StaticCache
from transformers.masking_utils import create_causal_mask, create_sliding_window_causal_mask

import attnlab


class TransformersCache:
    def __init__(self, spec: attnlab.CacheSpec, static: bool = False) -> None:
        self.spec = spec
        self.config = MistralConfig(num_hidden_layers=1, sliding_window=spec.window)
        self.config._attn_implementation = "sdpa"
        make = partial(StaticCache, max_cache_len=spec.max_len) if static else DynamicCache
        self.caches: dict[int, DynamicCache | StaticCache] = defaultdict(
            lambda: make(config=self.config)
        )

    def step(self, request: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        cache = self.caches[request]
        create_mask = create_sliding_window_causal_mask if self.spec.window else create_causal_mask
        mask = create_mask(self.config, q[None, :, 0], None, cache, allow_is_causal_skip=False)
        q, k, v = (x.transpose(0, 1)[None] for x in (q, k, v))
        k, v = cache.update(k, v, layer_idx=0)
        out = scaled_dot_product_attention(q, k, v, mask, scale=self.spec.scale, enable_gqa=True)
        return out[0].transpose(0, 1)

    def release(self, request: int) -> None:
        self.caches.pop(request, None)


if __name__ == "__main__":
    for static in (False, True):
        print(attnlab.check_cache(partial(TransformersCache, static=static), framework="torch"))
