"""The numbers that conditions test: how to read each off a request, and how to bring it about."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from facts import Request


@dataclass(frozen=True)
class Quantity:
    name: str
    read: Callable[[Request], Any]
    """An integer, or an array that broadcasts to [queries, q_heads]."""
    steer: Callable[[Request, int], Request]
    """A like request in which the value occurs. It may fall short, or upset another quantity."""
    least: int = 0


def _field(name: str, least: int = 0) -> Quantity:
    def steer(request: Request, value: int) -> Request:
        changes: dict[str, Any] = {name: type(getattr(request, name))(value)}
        return replace(request, **changes)

    return Quantity(name, lambda request: getattr(request, name), steer, least)


def _with_lengths(request: Request, queries: int, keys: int) -> Request:
    before, after = slice(request.index), slice(request.index + 1, None)
    return replace(
        request,
        q_lens=(*request.q_lens[before], queries, *request.q_lens[after]),
        kv_lens=(*request.kv_lens[before], keys, *request.kv_lens[after]),
    )


def _with_queries(request: Request, queries: int) -> Request:
    queries = max(queries, 1)
    return _with_lengths(request, queries, max(request.keys, queries))


def _with_keys(request: Request, keys: int) -> Request:
    return _with_lengths(request, min(request.queries, keys), keys)


def _with_cached(request: Request, cached: int) -> Request:
    keys = max(request.keys, request.queries + cached)
    return _with_lengths(request, keys - cached, keys)


def _with_q_heads(request: Request, q_heads: int) -> Request:
    if q_heads % request.kv_heads == 0:
        return replace(request, group=q_heads // request.kv_heads)
    if q_heads % request.group == 0:
        return replace(request, kv_heads=q_heads // request.group)
    return replace(request, kv_heads=1, group=q_heads)


def _with_window(request: Request) -> Request:
    return replace(request, window=request.window or max(request.keys // 3, 2))


def _with_laps(request: Request, laps: int) -> Request:
    request = _with_window(request)
    return _with_keys(request, laps * request.window + max(request.keys % request.window, 1))


def _with_long_chunk(request: Request, windows: int) -> Request:
    request = _with_window(request)
    return _with_queries(request, windows * request.window + 1)


def _with_others(request: Request, count: int, queries: int = 1, keys: int = 5) -> Request:
    return replace(
        request,
        q_lens=request.q_lens + (queries,) * count,
        kv_lens=request.kv_lens + (max(keys, queries),) * count,
    )


def _with_batch(request: Request, size: int) -> Request:
    request = _with_others(request, size - len(request.q_lens))
    moved = replace(
        request,
        q_lens=request.q_lens[:size],
        kv_lens=request.kv_lens[:size],
        index=min(request.index, size - 1),
    )
    return _with_lengths(moved, request.queries, request.keys)


def _with_index(request: Request, index: int) -> Request:
    moved = replace(_with_others(request, index + 1 - len(request.q_lens)), index=index)
    return _with_lengths(moved, request.queries, request.keys)


def _rows(request: Request) -> np.ndarray:
    return np.arange(request.queries)[:, None]


def dtype_is(dtype: str) -> Quantity:
    return Quantity(dtype, lambda r: r.dtype == dtype, lambda r, _: replace(r, dtype=dtype))


def rows_of_partial_tile(tile: int) -> Quantity:
    return Quantity(
        f"the row is in a partial last tile of {tile}",
        lambda r: (_rows(r) >= r.queries // tile * tile) & (r.queries > tile),
        lambda r, _: _with_queries(r, max(r.queries, tile) + 1),
    )


QUERIES = Quantity("queries", lambda r: r.queries, _with_queries, 1)
KEYS = Quantity("keys", lambda r: r.keys, _with_keys, 1)
CACHED = Quantity("cached keys", lambda r: r.cached, _with_cached)
CHUNK = Quantity(
    "several queries follow cached keys",
    lambda r: r.queries > 1 and r.cached > 0,
    lambda r, _: _with_lengths(r, r.queries + 1, r.keys + 2),
)
PACKED_ROWS = Quantity(
    "queries * group",
    lambda r: r.queries * r.group,
    lambda r, n: _with_queries(r, -(-n // r.group)),
    1,
)
Q_HEADS = Quantity("q_heads", lambda r: r.q_heads, _with_q_heads, 1)
KV_HEADS = _field("kv_heads", 1)
GROUP = _field("group", 1)
HEAD_DIM = _field("head_dim", 8)

WINDOW = _field("window")
LAPS = Quantity(
    "laps of the window", lambda r: (r.keys - 1) // r.window if r.window else 0, _with_laps
)
LONG_CHUNK = Quantity(
    "queries exceed the window", lambda r: r.queries > r.window > 0, _with_long_chunk
)
WIDE_WINDOW = Quantity(
    "the window holds all keys",
    lambda r: r.window >= r.keys,
    lambda r, _: replace(r, window=r.keys),
)
SINK_TOKENS = Quantity(
    "sink_tokens", lambda r: r.sink_tokens, lambda r, n: replace(_with_window(r), sink_tokens=n)
)
NON_CAUSAL = Quantity("non_causal", lambda r: not r.causal, lambda r, n: replace(r, causal=not n))
SOFTCAP = _field("softcap")
ALIBI = _field("alibi")
SINK_LOGITS = _field("sink_logits")
CUSTOM_SCALE = _field("custom_scale")

ROW = Quantity("row", _rows, lambda r, n: _with_queries(r, n + 1))
POSITION = Quantity("position", lambda r: r.cached + _rows(r), lambda r, n: _with_keys(r, n + 1))
HEAD = Quantity("head", lambda r: np.arange(r.q_heads), lambda r, n: _with_q_heads(r, n + 1))
HEAD_IN_GROUP = Quantity(
    "head within its group",
    lambda r: np.arange(r.q_heads) % r.group,
    lambda r, n: replace(r, group=n + 1),
)
LAST_HEAD = Quantity(
    "the head is the last of several",
    lambda r: np.arange(r.q_heads) == max(r.q_heads - 1, 1),
    lambda r, _: replace(r, group=2),
)

BATCH = Quantity("batch", lambda r: len(r.q_lens), _with_batch, 1)
INDEX = Quantity("request", lambda r: r.index, _with_index)
BATCH_QUERIES = Quantity(
    "the batch's queries",
    lambda r: sum(r.q_lens),
    lambda r, n: _with_others(r, -(-(n - sum(r.q_lens)) // 16), queries=16),
    1,
)
LONGEST = Quantity(
    "the batch's longest request",
    lambda r: max(r.kv_lens),
    lambda r, n: _with_others(r, 1, keys=n),
    1,
)
SHORTNESS = Quantity(
    "the longest request's keys / keys",
    lambda r: max(r.kv_lens) // max(r.keys, 1),
    lambda r, n: _with_others(r, 1, keys=n * r.keys),
    1,
)
MIXED = Quantity(
    "the batch mixes decode and prefill",
    lambda r: 1 in r.q_lens and max(r.q_lens) > 1,
    lambda r, _: _with_others(_with_others(r, 1), 1, queries=3),
)
UNIFORM = Quantity(
    "several requests have equally many queries",
    lambda r: len(r.q_lens) > 1 and min(r.q_lens) == max(r.q_lens),
    lambda r, _: _with_others(
        replace(
            r,
            q_lens=(r.queries,) * len(r.q_lens),
            kv_lens=tuple(max(keys, r.queries) for keys in r.kv_lens),
        ),
        1,
        queries=r.queries,
    ),
)
IDLE = Quantity(
    "a request has no queries", lambda r: 0 in r.q_lens, lambda r, _: _with_others(r, 1, queries=0)
)
PAGE_SIZE = _field("page_size", 1)
PAGES = Quantity(
    "pages", lambda r: -(-r.keys // r.page_size), lambda r, n: _with_keys(r, n * r.page_size), 1
)
PAGE_TAIL = Quantity(
    "keys % page_size",
    lambda r: r.keys % r.page_size,
    lambda r, n: _with_keys(r, r.keys + (n - r.keys) % r.page_size),
)
PAGE_ID = _field("page_id")
PAGE_OFFSET = Quantity(
    "the page's offset / 2^20",
    lambda r: r.page_id * r.page_stride >> 20,
    lambda r, n: replace(r, page_id=(n << 20) // r.page_stride + 1),
)
HEADS_FIRST = Quantity(
    "heads_first",
    lambda r: r.heads_first,
    lambda r, _: replace(r, heads_first=True, kv_heads=max(r.kv_heads, 2)),
)
TOKEN_GAP = _field("token_gap")
PAGE_GAP = _field("page_gap")
