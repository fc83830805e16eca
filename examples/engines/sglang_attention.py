"""SGLang's Triton attention. `python sglang_attention.py KERNEL` checks one."""

import sys
from typing import Any

import torch
from torch import Tensor

import attnlab
from attnlab import PagedCache, Spec
from batches import (
    MLA,
    SPARSE_MLA,
    USUAL,
    by_slot,
    longest_query,
    places,
    queries,
    ranges,
    unwritten,
)
from stand_ins import load

OPS = "sglang.kernels.ops.attention"
MOST_SPLITS = 4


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
        has_mla=spec.latent,
        page_size=cache.page_size,
        lse_out=lse,
    )
    return out, lse


def sparse_mla(q: Tensor, cache: PagedCache, spec: Spec) -> Tensor:
    out = unwritten(q, *q.shape[:2], spec.v_dim, dtype=q.dtype)
    load(f"{OPS}.dsa.triton_sparse_mla_prefill").sparse_mla_prefill(
        q, by_slot(cache.k), cache.index_slots, spec.scale, spec.v_dim, out=out
    )
    return out


class ClaimsCuda(Tensor):
    """For launch code that insists on is_cuda, since the emulator's tensors are on the CPU."""

    is_cuda = True


def deepseek_v4(q: Tensor, cache: PagedCache, spec: Spec) -> Tensor:
    """One softmax over two arrays of rows, each with its lists. A row is both key and value."""
    assert cache.extra is not None and cache.extra.index_slots is not None
    requests, positions = queries(cache)
    indptr, slots = earlier_keys(cache, requests, positions + 1, spec.window)
    extra_slots = cache.extra.index_slots
    no_sinks = q.new_full(q.shape[1:2], -torch.inf, dtype=torch.float32)
    out = load(f"{OPS}.dsv4.unified_kv_kernels.paged_prefill").sparse_attn_v4_paged_prefill(
        q.as_subclass(ClaimsCuda),
        by_slot(cache.extra.k)[:, 0],
        extra_slots.flatten(),
        torch.arange(len(q) + 1, device=q.device) * extra_slots.shape[-1],
        by_slot(cache.k)[:, 0],
        slots,
        indptr,
        no_sinks if spec.sink_logits is None else spec.sink_logits,
        spec.scale,
    )
    return out.as_subclass(Tensor)


FEATURES = ["softcap", "sink_logits", "v_dim"]
KERNELS: dict[str, dict[str, Any]] = {
    "extend": {"attend": extend, "features": FEATURES},
    "decode": {"attend": decode, "features": FEATURES, "lse_has_sink": False},
    "mla_decode": {"attend": decode, **MLA},
    "sparse_mla": {"attend": sparse_mla, **SPARSE_MLA, "arch": 90},
    "deepseek_v4": {
        "attend": deepseek_v4,
        "features": ["sink_logits"],
        **MLA,
        "head_dims": [512],
        "extra_ratio": 4,
        "list_heads": "one",
    },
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
