"""The four kinds of check, each on the shortest code that passes it."""

import numpy as np

import attnlab
from attnlab import PagedCache, Spec


def window_mask(q_len: int, kv_len: int, spec: Spec) -> np.ndarray:
    positions = np.arange(kv_len - q_len, kv_len)[:, None]
    keys = np.arange(kv_len)
    visible = keys <= positions
    if spec.window is not None:
        visible &= (positions - keys < spec.window) | (keys < spec.sink_tokens)
    return visible


def attend(q: np.ndarray, k: np.ndarray, v: np.ndarray, spec: Spec) -> np.ndarray:
    group = q.shape[1] // k.shape[1]
    q, k, v = (x.astype(np.float32).swapaxes(0, 1) for x in (q, k, v))  # [heads, tokens, dim]
    scores = q @ k.repeat(group, 0).swapaxes(1, 2) * spec.scale
    scores = np.where(window_mask(q.shape[1], k.shape[1], spec), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights @ v.repeat(group, 0) / weights.sum(-1, keepdims=True)).swapaxes(0, 1)


def append_paged(k: np.ndarray, v: np.ndarray, cache: PagedCache) -> None:
    places = np.divmod(cache.slots, cache.page_size)
    cache.k[places] = k
    cache.v[places] = v


def attend_paged(q: np.ndarray, cache: PagedCache, spec: Spec) -> np.ndarray:
    outs = []
    for request, queries in enumerate(np.split(q, cache.q_indptr[1:-1])):
        entries, offsets = np.divmod(np.arange(cache.kv_lens[request]), cache.page_size)
        places = cache.page_table[request, entries], offsets
        if len(queries) > 0:
            outs.append(attend(queries, cache.k[places], cache.v[places], spec))
    return np.concatenate(outs)


class Cache:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.tokens: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def step(self, request: int, q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
        old_k, old_v = self.tokens.get(request, (k[:0], v[:0]))
        self.tokens[request] = np.concatenate([old_k, k]), np.concatenate([old_v, v])
        return attend(q, *self.tokens[request], self.spec)

    def release(self, request: int) -> None:
        self.tokens.pop(request, None)


if __name__ == "__main__":
    for report in (
        attnlab.check(attend, features=["sink_tokens"]),
        attnlab.check_mask(window_mask, features=["sink_tokens"]),
        attnlab.check_paged(attend=attend_paged, append=append_paged, level="quick"),
        attnlab.check_cache(Cache),
    ):
        print(report)
        assert report.ok
