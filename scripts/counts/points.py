"""The problems that every kernel is counted on. All are causal, in bf16, with a head dim of 128."""

from dataclasses import dataclass

DIM = 128
PAGE_SIZE = 16


@dataclass(frozen=True)
class Point:
    q_heads: int
    kv_heads: int
    batch: int
    queries: int
    keys: int
    window: int | None = None

    @property
    def visible_pairs(self) -> int:
        """Of a query head and a key."""
        seen = range(self.keys - self.queries + 1, self.keys + 1)
        return self.batch * self.q_heads * sum(min(n, self.window or n) for n in seen)


POINTS = {
    "prefill 1k": Point(32, 8, batch=1, queries=1024, keys=1024),
    "prefill 4k": Point(8, 2, batch=1, queries=4096, keys=4096),
    "window 1k in 4k": Point(8, 2, batch=1, queries=4096, keys=4096, window=1024),
    "decode 1 x 8k": Point(32, 8, batch=1, queries=1, keys=8192),
    "decode 32 x 2k": Point(32, 8, batch=32, queries=1, keys=2048),
}
