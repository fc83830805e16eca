"""mlx-lm's caches, put together as its models do. mlx[cpu] runs on Linux."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import mlx.core as mx
import numpy as np
from mlx_lm.models.base import create_causal_mask, scaled_dot_product_attention
from mlx_lm.models.cache import KVCache, QuantizedKVCache, RotatingKVCache

import attnlab

Tokens = tuple[int, np.ndarray, np.ndarray, np.ndarray]
DTYPES = {"f32": mx.float32, "f16": mx.float16, "bf16": mx.bfloat16}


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


def to_mlx(x: np.ndarray, dtype: str) -> mx.array:
    """[tokens, heads, dim] as [1, heads, tokens, dim]."""
    return mx.array(x).astype(DTYPES[dtype]).swapaxes(0, 1)[None]


def left_padded(arrays: Sequence[mx.array]) -> mx.array:
    """One batch of several [1, heads, tokens, dim]."""
    longest = max(x.shape[2] for x in arrays)
    return mx.concatenate(
        [mx.pad(x, [(0, 0), (0, 0), (longest - x.shape[2], 0), (0, 0)]) for x in arrays]
    )


class MlxQuantizedCache:
    """QuantizedKVCache under the attention that mlx-lm's models call. Give kv_dtype="mlx8"."""

    def __init__(self, spec: attnlab.CacheSpec) -> None:
        self.spec = spec
        bits = {"mlx8": 8, "mlx4": 4}[str(spec.kv_dtype)]
        self.caches: dict[int, Any] = defaultdict(partial(QuantizedKVCache, 64, bits))

    def append(self, request: int, k: np.ndarray, v: np.ndarray) -> Any:
        """All of the request's keys and values, each as codes, scales and biases."""
        return self.caches[request].update_and_fetch(*(to_mlx(x, self.spec.dtype) for x in (k, v)))

    def attend(self, q: mx.array, k: Any, v: Any, cache: Any, mask: Any) -> np.ndarray:
        out = scaled_dot_product_attention(q, k, v, cache, self.spec.scale, mask)
        return np.array(out.swapaxes(1, 2).astype(mx.float32))

    def step(self, request: int, q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
        cache = self.caches[request]
        mask = cache.make_mask(len(q), window_size=self.spec.window, return_array=False)
        keys, values = self.append(request, k, v)
        return self.attend(to_mlx(q, self.spec.dtype), keys, values, cache, mask)[0]

    def step_batch(self, batch: list[Tokens]) -> list[np.ndarray]:
        """mlx-lm cannot merge these caches, so this pads them, and masks as BatchKVCache does."""
        stored = [self.append(request, k, v) for request, _, k, v in batch]
        keys, values = (
            [left_padded(parts) for parts in zip(*side, strict=True)]
            for side in zip(*stored, strict=True)
        )
        queries = left_padded([to_mlx(q, self.spec.dtype) for _, q, _, _ in batch])
        caches = [self.caches[request] for request, *_ in batch]
        q_len, kv_len = queries.shape[2], keys[0].shape[2]
        padding = mx.array([kv_len - cache.offset for cache in caches])
        mask = create_causal_mask(q_len, kv_len - q_len, self.spec.window, left_padding=padding)
        out = self.attend(queries, keys, values, caches[0], mask)
        return [rows[-len(q) :] for rows, (_, q, _, _) in zip(out, batch, strict=True)]

    def release(self, request: int) -> None:
        self.caches.pop(request, None)


if __name__ == "__main__":
    rotating = partial(MlxCache, rotating=True)
    print("KVCache", attnlab.check_cache(MlxCache), sep="\n")
    print("BatchKVCache", attnlab.check_cache(MlxCache, features=["batch"]), sep="\n")
    print("RotatingKVCache", attnlab.check_cache(rotating), sep="\n")
    print("BatchRotatingKVCache", attnlab.check_cache(rotating, features=["batch"]), sep="\n")
    print("RotatingKVCache(keep=4)", attnlab.check_cache(rotating, sink_tokens=4), sep="\n")
    quantized = attnlab.check_cache(MlxQuantizedCache, kv_dtype="mlx8", features=["batch"])
    print("QuantizedKVCache", quantized, sep="\n")
