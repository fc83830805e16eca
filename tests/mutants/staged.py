"""Right attention in float32, in stages at any one of which a fault can step in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from facts import Request
from terms import Picks

from attnlab import PagedCache, Spec

Stage = Literal[
    "table",  # the batch's page table
    "k_pages",  # [pages, page_size, kv_heads, dim]: one request's, in order
    "v_pages",
    "length",  # how many keys of those pages are the request's
    "spec",
    "q",  # [queries, q_heads, dim]
    "k",  # [keys, kv_heads, dim]
    "v",
    "heads",  # [kv_heads, group]: the query heads that read each KV head
    "picks",  # what a tree, spans and lists make of the mask
    "mask",  # [rows, keys]: how often each key counts
    "products",  # [kv_heads, group, rows, keys]: scale * q·k
    "distances",  # [rows, keys]: ALiBi's |p - j|
    "scores",  # like products; -inf where hidden
    "maximum",  # [kv_heads, group, rows, 1]
    "weights",  # like products; not yet normalised
    "terms",  # the weights, as the denominator sums them
    "sink",  # like maximum: the sink logit's share of the denominator
    "numerator",  # the weights, as they multiply V
]

_SCORES_PER_BLOCK = 1 << 21


@dataclass(frozen=True)
class Site:
    """Where a stage runs. From the mask on, that is a block of the request's rows."""

    request: Request
    positions: np.ndarray
    """[rows, 1]"""
    keys: np.ndarray
    """[keys]"""


Fault = Callable[[Stage, Any, Site], Any]
"""Gets the right value of each stage, and returns the one to go on with. It alters no array."""


def no_fault(stage: Stage, value: Any, site: Site) -> Any:
    return value


def site_of(request: Request) -> Site:
    return Site(request, np.arange(request.cached, request.keys)[:, None], np.arange(request.keys))


def visible_keys(site: Site, **overrides: Any) -> np.ndarray:
    """[rows, keys]. `overrides` replace the request's causal, window or sink_tokens."""
    rules = replace(site.request, **overrides) if overrides else site.request
    visible = (site.keys <= site.positions) | (not rules.causal)
    if rules.window:
        visible &= (site.keys > site.positions - rules.window) | (site.keys < rules.sink_tokens)
    return visible


@np.errstate(all="ignore")  # hidden keys may hold anything, and some faults overflow
def attend(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, spec: Spec, request: Request, fault: Fault
) -> np.ndarray:
    site = Site(request, spec.q_offset + np.arange(len(q))[:, None], np.arange(len(k)))
    spec = fault("spec", spec, site)
    heads = fault("heads", np.arange(request.q_heads).reshape(request.kv_heads, -1), site)
    q = fault("q", np.asarray(q, np.float32), site).swapaxes(0, 1)[heads]
    k = fault("k", np.asarray(k, np.float32), site)
    v = fault("v", np.asarray(v, np.float32), site)
    if spec.extra_keys is not None:
        k, v = np.concatenate([k, spec.extra_keys]), np.concatenate([v, spec.extra_values])
    k, v = k.transpose(1, 2, 0), v.swapaxes(0, 1)
    picks = fault("picks", Picks.of(spec, site.positions, site.keys), site)

    out = np.empty((request.q_heads, request.queries, v.shape[-1]), np.float32)
    step = max(_SCORES_PER_BLOCK // max(request.q_heads * request.keys, 1), 16)
    for begin in range(0, request.queries, step):
        rows = slice(begin, begin + step)
        block = Site(request, picks.positions[rows], picks.keys)
        counts = picks.count(fault("mask", visible_keys(block), block), rows, heads)
        out[heads, rows] = _attend_block(q[:, :, rows], k, v, counts, spec, heads, block, fault)
    return out.swapaxes(0, 1)


def _per_kv_head(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """[kv_heads, group, rows, n] @ [kv_heads, n, m], as one product for each KV head."""
    kv_heads, group, rows, inner = left.shape
    return (left.reshape(kv_heads, group * rows, inner) @ right).reshape(kv_heads, group, rows, -1)


def _attend_block(
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    counts: np.ndarray,
    spec: Spec,
    heads: np.ndarray,
    site: Site,
    fault: Fault,
) -> np.ndarray:
    scores = fault("products", _per_kv_head(q, k) * np.float32(spec.scale), site)
    if spec.softcap is not None:
        scores = np.float32(spec.softcap) * np.tanh(scores / np.float32(spec.softcap))
    if spec.alibi_slopes is not None:
        distances = fault("distances", np.abs(site.positions - site.keys), site)
        distances = np.pad(distances, ((0, 0), (0, k.shape[-1] - len(site.keys))))  # extra keys
        scores = scores - spec.alibi_slopes[heads][..., None, None] * distances.astype(np.float32)
    scores = fault("scores", np.where(counts, scores, np.float32(-np.inf)), site)

    no_sink = np.float32(-np.inf)
    sink = no_sink if spec.sink_logits is None else spec.sink_logits[heads][..., None, None]
    maximum = np.maximum(scores.max(-1, keepdims=True, initial=np.finfo(np.float32).min), sink)
    maximum = fault("maximum", maximum, site)
    weights = np.exp(scores - maximum)
    if counts.dtype != bool:
        weights *= counts
    weights = fault("weights", weights, site)
    total = fault("terms", weights, site).sum(-1, keepdims=True)
    total += fault("sink", np.exp(sink - maximum), site)
    return _per_kv_head(fault("numerator", weights, site), v) / np.where(total == 0, 1, total)


def attend_pages(
    q: np.ndarray, cache: PagedCache, spec: Spec, request: Request, fault: Fault
) -> np.ndarray:
    """The rows of one request of the batch."""
    site, index = site_of(request), request.index
    pages = fault("table", cache.page_table, site)[index, : -(-request.keys // cache.page_size)]
    length = fault("length", request.keys, site)
    k = fault("k_pages", cache.k[pages], site).reshape(-1, *cache.k.shape[2:])[:length]
    v = fault("v_pages", cache.v[pages], site).reshape(-1, *cache.v.shape[2:])[:length]
    spec = replace(spec, q_offset=int(cache.q_offsets[index]) + length - request.keys)
    return attend(q[cache.q_indptr[index] : cache.q_indptr[index + 1]], k, v, spec, request, fault)
