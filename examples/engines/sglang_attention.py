"""SGLang's Triton attention. `python sglang_attention.py KERNEL` checks one."""

import sys
from typing import Any

import torch
from torch import Tensor

import attnlab
from attnlab import PagedCache, Spec
from batches import USUAL, longest_query, places, queries, ranges, unwritten
from stand_ins import load

OPS = "sglang.kernels.ops.attention"
MOST_SPLITS = 4


def by_slot(pages: Tensor) -> Tensor:
    """SGLang's buffers are [slots, kv_heads, dim], so one stride must lead through all pages."""
    try:
        return pages.view(-1, *pages.shape[2:])
    except RuntimeError:
        raise attnlab.Unsupported("the cache's slots are not evenly spaced") from None


def earlier_keys(
    cache: PagedCache, requests: Tensor, ends: Tensor, most: int | None
) -> tuple[Tensor, Tensor]:
    """kv_indptr and kv_indices for the last keys before each end. This is how a window applies."""
    begins = torch.zeros_like(ends) if most is None else (ends - most).clamp(min=0)
    owners, positions = ranges(begins, ends)
    pages, offsets = places(cache, requests[owners], positions)
    indptr = torch.nn.functional.pad((ends - begins).cumsum(0), (1, 0))
    return indptr.int(), pages * cache.page_size + offsets


def extend(q: Tensor, cache: PagedCache, spec: Spec) -> tuple[Tensor, Tensor]:
    """It reads earlier keys from the cache, and takes those of the chunk itself as arrays."""
    if spec.window == 1:
        raise attnlab.Unsupported("SGLang counts the earlier keys, and takes 0 for no window")
    earlier = spec.window and spec.window - 1
    requests = torch.arange(len(cache.kv_lens), device=q.device)
    kv_indptr, kv_indices = earlier_keys(cache, requests, cache.q_offsets, earlier)
    chunk = places(cache, *queries(cache))
    tokens, heads, _ = q.shape
    out = unwritten(q, tokens, heads, cache.v.shape[-1], dtype=q.dtype)
    lse = unwritten(q, tokens, heads)
    load(f"{OPS}.extend_attention").extend_attention_fwd(
        q,
        cache.k[chunk],
        cache.v[chunk],
        out,
        by_slot(cache.k),
        by_slot(cache.v),
        qo_indptr=cache.q_indptr,
        kv_indptr=kv_indptr,
        kv_indices=kv_indices,
        custom_mask=None,
        is_causal=True,
        mask_indptr=None,
        max_len_extend=longest_query(cache),
        k_scale=1.0,
        v_scale=1.0,
        sm_scale=spec.scale,
        logit_cap=spec.softcap or 0.0,
        sliding_window_size=earlier or -1,
        sinks=spec.sink_logits,
        lse_extend=lse,
        page_size=cache.page_size,
    )
    return out, lse


def decode(q: Tensor, cache: PagedCache, spec: Spec) -> tuple[Tensor, Tensor]:
    """It takes one query for each request, so each query is passed as a request of its own."""
    requests, positions = queries(cache)
    kv_indptr, kv_indices = earlier_keys(cache, requests, positions + 1, spec.window)
    tokens, heads, _ = q.shape
    v_dim = cache.v.shape[-1]
    out, lse = unwritten(q, tokens, heads, v_dim, dtype=q.dtype), unwritten(q, tokens, heads)
    load(f"{OPS}.decode_attention").decode_attention_fwd(
        q,
        by_slot(cache.k),
        by_slot(cache.v),
        out,
        kv_indptr,
        kv_indices,
        attn_logits=unwritten(q, tokens, heads, MOST_SPLITS, v_dim),
        attn_lse=unwritten(q, tokens, heads, MOST_SPLITS),
        num_kv_splits=(1 + positions % MOST_SPLITS).int(),  # the engine may choose any count
        max_kv_splits=MOST_SPLITS,
        sm_scale=spec.scale,
        k_scale=1.0,
        v_scale=1.0,
        logit_cap=spec.softcap or 0.0,
        sinks=spec.sink_logits,
        page_size=cache.page_size,
        lse_out=lse,
    )
    return out, lse


FEATURES = ["softcap", "sink_logits", "v_dim"]
KERNELS: dict[str, dict[str, Any]] = {
    "extend": {"attend": extend, "features": FEATURES},
    "decode": {"attend": decode, "features": FEATURES, "lse_has_sink": False},
}


def check(kernel: str, **options: Any) -> attnlab.Report:
    """Pages of one token, SGLang's default, are evenly spaced in every layout."""
    return attnlab.check_paged(**{**USUAL, "page_size": 1, **KERNELS[kernel], **options})


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in KERNELS:
        raise SystemExit(f"give one of {', '.join(KERNELS)}")
    report = check(sys.argv[1])
    print(report)
    raise SystemExit(not report.ok)
