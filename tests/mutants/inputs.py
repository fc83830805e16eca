"""A kernel's arguments for a given request, with data on which a given effect should show."""

from dataclasses import replace
from typing import Any

import numpy as np
from effects import Effect
from facts import Request
from staged import Site, visible_keys

from attnlab import PagedCache, Spec


def _stored(values: np.ndarray, dtype: str) -> np.ndarray:
    if dtype == "bf16":
        return (values.view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32)
    return values.astype(np.float16) if dtype == "f16" else values


def _spec(request: Request, random: np.random.Generator, sink_level: float) -> Spec:
    slopes = 2 ** (-8 * np.arange(1, request.q_heads + 1, dtype=np.float32) / request.q_heads)
    sinks = (sink_level + random.uniform(-2, 2, request.q_heads)).astype(np.float32)
    return Spec(
        causal=request.causal,
        window=request.window or None,
        sink_tokens=request.sink_tokens,
        q_offset=None if request.page_size else request.cached,
        scale=request.head_dim**-0.5 * (1.5 if request.custom_scale else 1),
        softcap=float(random.choice((5, 20, 50))) if request.softcap else None,
        alibi_slopes=slopes if request.alibi else None,
        sink_logits=sinks if request.sink_logits else None,
    )


def _lists(shape: tuple[int, int, int], entries: int, random: np.random.Generator) -> np.ndarray:
    """In no order, and a quarter of them padding. Half of them start with the latest entries."""
    ranks = random.random((*shape[:2], entries), np.float32)
    ranks -= (random.random((*shape[:2], 1)) < 0.5) * np.arange(entries)
    lists = np.full(shape, -1, np.int32)
    count = min(max(shape[2] * 3 // 4, 1), entries)
    lists[..., :count] = np.argsort(ranks)[..., :count]
    return random.permuted(lists, axis=-1)


def _with_later_terms(
    spec: Spec, request: Request, k: np.ndarray, v: np.ndarray, random: np.random.Generator
) -> Spec:
    queries, terms = request.queries, dict[str, Any]()
    if request.latent:
        terms |= {"latent": True, "v_dim": v.shape[-1]}
    if request.slots:
        lists = request.kv_heads if request.lists > 1 else 1
        entries = -(-request.keys // request.index_block)
        terms["indices"] = _lists((queries, lists, request.slots), entries, random)
        terms["index_block"] = request.index_block
    if request.extra_keys:
        rows = random.integers(len(k), size=request.extra_keys)
        extra = random.permuted(k[rows], axis=0)
        values = extra[..., : v.shape[-1]] if request.latent else -v[rows]
        lists = _lists((queries, 1, request.extra_keys), request.extra_keys, random)
        terms |= {"extra_keys": extra, "extra_values": values, "extra_indices": lists}
    if request.tree:
        terms["parents"] = np.maximum(np.arange(queries) - random.integers(1, 5, queries), -1)
    if request.spans:
        ends = random.choice(np.arange(max(request.cached - 9, 0), request.keys + 1), 8)
        terms["spans"] = np.sort(ends).reshape(4, 2)
    return replace(spec, **terms)


def _touched_keys(effect: Effect, site: Site, k: np.ndarray) -> np.ndarray:
    """The keys that the effect treats differently for one row; failing that, all that it sees."""
    visible = visible_keys(site)
    if effect.stage == "mask":
        touched = effect.change(visible, site) != visible
    elif effect.stage in ("k", "v"):
        touched = visible & (effect.change(k, site) != k).any((1, 2))
    elif effect.stage == "terms":
        touched = visible & (effect.change(visible.astype(np.float32), site) == 0)
    else:
        touched = visible
    return np.flatnonzero(touched if touched.any() else visible)


def make_inputs(request: Request, effect: Effect, row: int, seed: int) -> tuple[Any, ...]:
    """(q, k, v, spec) or (q, cache, spec). No element of V is larger than 1.

    Scores are noise. Mostly, one key that the effect touches is also lifted to about half of the
    weight of `row`, so that it matters among thousands.
    """
    random = np.random.default_rng(seed)
    dim, spread = request.head_dim, float(random.choice((0.3, 1, 2, 4)))

    def noise(tokens: int, heads: int) -> np.ndarray:
        return random.random((tokens, heads, dim), np.float32) * 2 - 1

    q = noise(sum(request.q_lens), request.q_heads) * (3 * spread)
    k, v = (noise(sum(request.kv_lens), request.kv_heads) for _ in "kv")
    if random.random() < 0.5:
        v = (v + 3) / 4  # values of one sign do not average out, so an error in the sum shows

    site = Site(request, np.array([[request.cached + row]]), np.arange(request.keys))
    own_keys = k[sum(request.kv_lens[: request.index]) :][: request.keys]
    own_values = v[sum(request.kv_lens[: request.index]) :][: request.keys]
    lift = float(np.log(visible_keys(site).sum()) + min(spread**2 / 2, 2 * spread))
    spec = _spec(request, random, effect.score_level + lift)

    # The middle dim carries the level and the lift: every query has the same value there.
    middle, unit = dim // 2, 8
    q[..., middle] = unit / spec.scale
    k[..., middle] = effect.score_level / unit
    if random.random() < 0.75:
        touched = _touched_keys(effect, site, own_keys)
        target = touched[-1] if random.random() < 0.5 else random.choice(touched)
        own_keys[target, :, middle] += lift / unit
        own_values[target] = -1

    q, k, v = (_stored(x, request.dtype) for x in (q, k, v))
    if request.latent:
        v = k[..., : dim * 3 // 4]
    spec = _with_later_terms(spec, request, k, v, random)
    return (q, _paged(request, k, v, random), spec) if request.page_size else (q, k, v, spec)


def pages_of(request: Request) -> np.ndarray:
    """[batch]"""
    return -(-np.array(request.kv_lens) // request.page_size)


def _empty_pool(request: Request, pages: int, dtype: np.dtype) -> np.ndarray:
    """Pages that are never written take no memory, so page ids can be high."""
    size, heads, dim = request.page_size, request.kv_heads, request.head_dim
    inner = (dim, size * dim) if request.heads_first else (heads * dim + request.token_gap, dim)
    strides = [stride * dtype.itemsize for stride in (request.page_stride, *inner, 1)]
    memory = np.zeros(pages * request.page_stride, dtype)
    return np.ndarray((pages, size, heads, dim), dtype, memory, strides=strides)


def _paged(
    request: Request, k: np.ndarray, v: np.ndarray, random: np.random.Generator
) -> PagedCache:
    def indptr(counts: Any) -> np.ndarray:
        return np.cumsum([0, *counts], dtype=np.int32)

    counts, size = pages_of(request), request.page_size
    q_lens, kv_lens = np.array(request.q_lens), np.array(request.kv_lens, np.int32)
    indices = (request.page_id + random.permutation(counts.sum())).astype(np.int32)
    table = np.zeros((len(counts), counts.max()), np.int32)
    table[np.arange(counts.max()) < counts[:, None]] = indices

    owners = np.repeat(np.arange(len(counts)), kv_lens)
    positions = np.arange(len(k)) - indptr(kv_lens)[owners]
    pages, offsets = table[owners, positions // size].astype(np.int64), positions % size
    pools = [_empty_pool(request, int(indices.max()) + 1, k.dtype) for _ in "kv"]
    pools[0][pages, offsets], pools[1][pages, offsets] = k, v
    return PagedCache(
        k=pools[0],
        v=pools[1],
        page_size=size,
        kv_lens=kv_lens,
        page_table=table,
        kv_indptr=indptr(counts),
        kv_indices=indices,
        last_page_lens=(kv_lens - 1) % size + 1,
        q_indptr=indptr(q_lens),
        q_offsets=kv_lens - q_lens,
        append_indptr=indptr(q_lens),
        slots=(pages * size + offsets)[positions >= (kv_lens - q_lens)[owners]],
    )
