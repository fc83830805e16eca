"""NumPy kernels for latent caches, lists, trees and spans, written from docs/semantics.md alone.

Each takes the name of a fault to have, most of them of a kind that has shipped.
"""

import numpy as np


def depths_and_paths(parents):
    """Each draft's depth, and whether draft j is on the path of draft i."""
    on_path = np.eye(len(parents), dtype=bool)
    for draft in range(len(parents)):
        node = parents[draft]
        while node >= 0:
            on_path[draft, node] = True
            node = parents[node]
    return on_path.sum(1) - 1, on_path


def by_position(spec, q_offset, q_len, kv_len, parents, spans, fault):
    """Which keys each query sees before its lists, and how far away they are."""
    p, j = q_offset + np.arange(q_len), np.arange(kv_len)
    seen = np.ones((q_len, kv_len), bool)
    if parents is not None:
        depths, on_path = depths_and_paths(parents)
        seen[:, q_offset:] = False
        seen[:, q_offset : q_offset + q_len] = on_path
        if fault != "row_for_depth":
            p = q_offset + depths
            j[q_offset : q_offset + q_len] = p
    p = p[:, None]
    together = np.zeros_like(seen)
    for begin, end in [] if spans is None else spans:
        if fault == "stops_at_empty_span" and begin == end:
            break
        last = end if fault == "span_end" and end > begin else end - 1
        together |= (begin <= p) & (p <= last) & (begin <= j) & (j <= last)
    if spec.causal:
        seen &= (j <= p) | together
    if spec.window:
        seen &= (p - j < spec.window) | (j < spec.sink_tokens) | (together & (fault == "span_wins"))
    return seen, np.abs(p - j)


def times_listed(lists, heads, count, block, fault):
    """[queries, heads, count]: how often each key is read."""
    lists = np.array(lists)
    if fault == "first_list":
        lists = lists[:, :1]
    if fault == "stops_at_padding":
        lists[np.cumsum(lists < 0, -1) > 0] = -1
    if fault == "first_1024":
        lists = lists[..., :1024]
    if fault == "drops_last_entry":
        lists[lists == lists.max(-1, keepdims=True)] = -1
    if fault == "clamps_padding":
        lists = np.maximum(lists, 0)
    entries = -(-count // block)
    times = np.zeros((*lists.shape[:2], entries + 1))
    np.add.at(times, (*np.indices(lists.shape)[:2], lists), 1)
    if fault == "adds_key_1":
        times[..., 1:2] = 1
    times = np.repeat(times[..., :entries], block, -1)[..., :count]
    return np.repeat(times, heads // lists.shape[1], 1)


def softmax(q, k, v, times, spec, added=0.0):
    """Over keys that count `times` [queries, heads, keys] each."""
    group = q.shape[1] // k.shape[1]
    k, v = (np.repeat(each.astype(np.float64), group, 1).transpose(1, 0, 2) for each in (k, v))
    scores = (q.astype(np.float64).transpose(1, 0, 2) @ k.transpose(0, 2, 1)).transpose(1, 0, 2)
    scores = np.where(times > 0, scores * spec.scale + added, -np.inf)
    top = scores.max(-1, keepdims=True, initial=-1e300)
    weights = times * np.exp(scores - top)
    total = weights.sum(-1, keepdims=True)
    out = (weights.transpose(1, 0, 2) @ v).transpose(1, 0, 2) / np.maximum(total, 1e-300)
    with np.errstate(divide="ignore"):
        return out.astype(np.float32), (top + np.log(total))[..., 0].astype(np.float32)


def attend(q, k, v, spec, fault=None):
    (q_len, heads, _), kv_len = q.shape, len(k)
    if fault == "last_channels" and spec.latent:
        v = k[..., -spec.v_dim :]
    if fault == "no_rotary_part" and spec.latent:
        q, k = q[..., : spec.v_dim], k[..., : spec.v_dim]
    seen, distance = by_position(
        spec, spec.q_offset, q_len, kv_len, spec.parents, spec.spans, fault
    )
    times = np.repeat(seen[:, None], heads, 1).astype(float)
    if spec.indices is not None:
        listed = times_listed(spec.indices, heads, kv_len, spec.index_block, fault)
        times = listed if fault == "lists_alone" else times * listed
    added = np.zeros_like(times)
    if spec.alibi_slopes is not None:
        added -= spec.alibi_slopes[:, None] * distance[:, None]
    if spec.extra_keys is not None and fault != "no_extra_keys":
        extra = times_listed(spec.extra_indices, heads, len(spec.extra_keys), 1, None)
        times, added = np.concatenate([times, extra], -1), np.concatenate([added, 0 * extra], -1)
        k, v = np.concatenate([k, spec.extra_keys]), np.concatenate([v, spec.extra_values])
    out, lse = softmax(q, k, v, times, spec, added)
    if fault == "nan_from_first_tile" and spec.indices is not None:
        starts_empty = (spec.indices[..., :64] < 0).all(-1) & (spec.indices >= 0).any(-1)
        out[np.repeat(starts_empty, heads // starts_empty.shape[1], 1)] = np.nan
    if fault == "returns_on_empty_list" and spec.indices is not None:
        out[np.repeat((spec.indices < 0).all(-1), heads // spec.indices.shape[1], 1)] = 0
    return out, lse


def rows_at(pages, slots, fault):
    """[slots, kv_heads, dim]"""
    if fault == "flat_slots":
        count = pages.shape[0] * pages.shape[1]
        flat = np.lib.stride_tricks.as_strided(pages, (count, *pages.shape[2:]), pages.strides[1:])
        return flat[slots]
    if fault == "pages_of_one":
        return pages[slots // pages.shape[1], 0]
    return pages[np.divmod(slots, pages.shape[1])]


def attend_slots(q, cache, spec, fault=None):
    """As sparse MLA kernels do: from physical slots alone, with one list for a query."""
    results = []
    for token in range(len(q)):
        keys, values = [], []
        for pages in filter(None, (cache, cache.extra)):
            slots = pages.index_slots[token, 0]
            slots = slots if fault == "reads_padding" else slots[slots >= 0]
            keys.append(rows_at(pages.k, slots, fault))
            values.append(rows_at(pages.v, slots, fault))
        k, v = np.concatenate(keys), np.concatenate(values)
        query = q[token : token + 1]
        if fault == "q_of_128_heads":
            query = q[min(token * 128 // q.shape[1], len(q) - 1)][None]
        if fault == "dim_576" and k.shape[-1] != 576:
            query, k = query[..., :-64], k[..., :-64]
        results.append(softmax(query, k, v, np.ones((1, q.shape[1], len(k))), spec))
    return tuple(np.concatenate(parts) for parts in zip(*results, strict=True))
