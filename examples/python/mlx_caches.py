"""mlx-lm's caches, put together as its models do. mlx[cpu] runs on Linux."""

from collections import defaultdict
from functools import partial
from typing import Any

import mlx.core as mx
import numpy as np
from mlx_lm.models.cache import KVCache, RotatingKVCache

import attnlab

Tokens = tuple[int, np.ndarray, np.ndarray, np.ndarray]


class MlxCache:
    def __init__(self, spec: attnlab.CacheSpec, rotating: bool = False) -> None:
        self.spec = spec
        self.window = spec.window
        make: Any = KVCache
        if rotating and spec.window:
            make = partial(RotatingKVCache, spec.window + spec.sink_tokens, keep=spec.sink_tokens)
            self.window = None  # the ring is the window
        self.caches: dict[int, Any] = defaultdict(make)

    def attend(self, cache: Any, *inputs: np.ndarray) -> np.ndarray:
        """On [batch, tokens, heads, dim]."""
        q, k, v = (mx.array(x).swapaxes(1, 2) for x in inputs)
        mask = cache.make_mask(q.shape[2], window_size=self.window, return_array=False)
        k, v = cache.update_and_fetch(k, v)
        out = mx.fast.scaled_dot_product_attention(q, k, v, scale=self.spec.scale, mask=mask)
        return np.array(out.swapaxes(1, 2))

    def step(self, request: int, q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
        return self.attend(self.caches[request], q[None], k[None], v[None])[0]

    def step_batch(self, batch: list[Tokens]) -> list[np.ndarray]:
        """Merges the caches into a BatchKVCache or BatchRotatingKVCache, and takes them out again."""
        requests, *inputs = zip(*batch, strict=True)
        lengths = [len(q) for q in inputs[0]]
        padding = [max(lengths) - length for length in lengths]
        caches = [self.caches[request] for request in requests]
        merged = caches[0].merge(caches)
        merged.prepare(lengths=lengths, right_padding=padding)
        padded = (
            np.stack(
                [
                    np.pad(x, [(0, pad), (0, 0), (0, 0)])
                    for x, pad in zip(arrays, padding, strict=True)
                ]
            )
            for arrays in inputs
        )
        out = self.attend(merged, *padded)
        merged.finalize()
        for index, request in enumerate(requests):
            self.caches[request] = merged.extract(index)
        return [rows[:length] for rows, length in zip(out, lengths, strict=True)]

    def release(self, request: int) -> None:
        self.caches.pop(request, None)


if __name__ == "__main__":
    rotating = partial(MlxCache, rotating=True)
    print("KVCache", attnlab.check_cache(MlxCache), sep="\n")
    print("BatchKVCache", attnlab.check_cache(MlxCache, features=["batch"]), sep="\n")
    print("RotatingKVCache", attnlab.check_cache(rotating), sep="\n")
    print("BatchRotatingKVCache", attnlab.check_cache(rotating, features=["batch"]), sep="\n")
    print("RotatingKVCache(keep=4)", attnlab.check_cache(rotating, sink_tokens=4), sep="\n")
