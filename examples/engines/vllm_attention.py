"""vLLM's Triton attention and cache writer. `python vllm_attention.py KERNEL` checks one."""

import math
import sys
from typing import Any

import torch
from torch import Tensor

import attnlab
from attnlab import PagedCache, Spec
from batches import MLA, SPARSE_MLA, USUAL, by_slot, longest_query, places, queries, unwritten
from stand_ins import load

OPS = "vllm.v1.attention.ops"
SEGMENTS = 16
"""Of unified attention, when a step is small enough to be split along its keys."""
DECODE_SPLITS = 4
SPARE_KEYS = 128
"""Two kernels read the block table for a whole tile of keys, even past its end: docs/found.md."""
PER_TOKEN = {
    "int8_per_token": (torch.int8, "INT8_PER_TOKEN_HEAD"),
    "fp8_per_token": (torch.float8_e4m3fn, "FP8_PER_TOKEN_HEAD"),
}


def block_table(cache: PagedCache, spare_keys: int) -> Tensor:
    return torch.nn.functional.pad(cache.page_table, (0, -(-spare_keys // cache.page_size)))


def append(k: Tensor, v: Tensor, cache: PagedCache) -> None:
    """The writer tells the split layout by the five axes of its keys."""
    values = cache.v[..., 0] if cache.v.ndim == 5 else cache.v
    one = k.new_ones((), dtype=torch.float32)
    load(f"{OPS}.triton_reshape_and_cache_flash").triton_reshape_and_cache_flash(
        k, v, cache.k, values, cache.slots, "auto", one, one
    )


def codes_and_scales(cache: PagedCache) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """K and V without the scale that ends each row, and the arguments that give the scales."""
    assert cache.kv_dtype and cache.k_scales is not None and cache.v_scales is not None
    element, mode = PER_TOKEN[cache.kv_dtype]
    scales = {
        "k_scale_cache": cache.k_scales[..., 0],
        "v_scale_cache": cache.v_scales[..., 0],
        "kv_quant_mode": load("vllm.v1.kv_cache_interface").KVQuantMode[mode],
    }
    return cache.k[..., :-4].view(element), cache.v[..., :-4].view(element), scales


def append_per_token(k: Tensor, v: Tensor, cache: PagedCache) -> None:
    keys, values, scales = codes_and_scales(cache)
    writer = load(f"{OPS}.triton_reshape_and_cache_flash")
    writer.triton_reshape_and_cache_flash_per_token_head_quant(
        k, v, keys, values, slot_mapping=cache.slots, **scales
    )


def unified(q: Tensor, cache: PagedCache, spec: Spec, spare_keys: int = SPARE_KEYS) -> Tensor:
    tokens, heads, dim = q.shape
    k, v, scales = codes_and_scales(cache) if cache.kv_dtype else (cache.k, cache.v, {})
    out = unwritten(q, *q.shape, dtype=q.dtype)
    load(f"{OPS}.triton_unified_attention").unified_attention(
        q,
        k,
        v,
        out,
        cu_seqlens_q=cache.q_indptr,
        max_seqlen_q=longest_query(cache),
        seqused_k=cache.kv_lens,
        max_seqlen_k=int(cache.kv_lens.max()),
        softmax_scale=spec.scale,
        causal=True,
        window_size=(spec.window - 1, 0) if spec.window else (-1, -1),
        block_table=block_table(cache, spare_keys),
        softcap=spec.softcap or 0,
        q_descale=None,
        k_descale=None,
        v_descale=None,
        seq_threshold_3D=128 // cache.k.shape[2],
        num_par_softmax_segments=SEGMENTS,
        softmax_segm_output=unwritten(q, tokens, heads, SEGMENTS, 1 << (dim - 1).bit_length()),
        softmax_segm_max=unwritten(q, tokens, heads, SEGMENTS),
        softmax_segm_expsum=unwritten(q, tokens, heads, SEGMENTS),
        alibi_slopes=spec.alibi_slopes,
        sinks=spec.sink_logits,
        **scales,
    )
    return out


def prefix_prefill(
    q: Tensor, cache: PagedCache, spec: Spec, spare_keys: int = SPARE_KEYS
) -> Tensor:
    """It reads earlier keys from the cache, and takes those of the chunk itself as arrays."""
    if spec.alibi_slopes is not None and spec.sink_logits is not None:
        raise attnlab.Unsupported("prefix_prefill takes ALiBi or sinks, but not both")
    pages, offsets = places(cache, *queries(cache))
    k, v = (each[pages, :, :, offsets].flatten(2) for each in (cache.k, cache.v))
    out = unwritten(q, *q.shape, dtype=q.dtype)
    one = q.new_ones((), dtype=torch.float32)
    load(f"{OPS}.prefix_prefill").context_attention_fwd(
        q,
        k,
        v,
        out,
        "auto",
        cache.k,
        cache.v[..., 0],
        b_loc=block_table(cache, spare_keys),
        b_start_loc=cache.q_indptr,
        b_seq_len=cache.kv_lens,
        max_seq_len=int(cache.kv_lens.max()),
        max_input_len=longest_query(cache),
        k_scale=one,
        v_scale=one,
        alibi_slopes=spec.alibi_slopes,
        sliding_window=spec.window,
        sm_scale=spec.scale,
        sinks=spec.sink_logits,
    )
    return out


def decode(q: Tensor, cache: PagedCache, spec: Spec) -> tuple[Tensor, Tensor]:
    """It takes one query for each request, so each query is passed as a request of its own."""
    requests, positions = queries(cache)
    tokens, heads, _ = q.shape
    v_dim = cache.v.shape[-1]
    out, lse = unwritten(q, tokens, heads, v_dim, dtype=q.dtype), unwritten(q, tokens, heads)
    load(f"{OPS}.triton_decode_attention").decode_attention_fwd(
        q,
        cache.k,
        cache.v,
        out,
        lse,
        req_to_token=cache.page_table[requests],
        b_seq_len=(positions + 1).int(),
        attn_logits=unwritten(q, tokens, heads, DECODE_SPLITS, v_dim + 1),
        num_kv_splits=DECODE_SPLITS,
        sm_scale=spec.scale,
        page_size=cache.page_size,
        logit_cap=spec.softcap or 0.0,
        is_mla=spec.latent,
        sliding_window=spec.window,
    )
    return out, lse


def sparse_mla(q: Tensor, cache: PagedCache, spec: Spec) -> tuple[Tensor, Tensor]:
    """vLLM runs it on Intel's cards, but it is plain Triton. Its lists are whole tiles of 16."""
    assert cache.index_slots is not None
    slots = torch.nn.functional.pad(
        cache.index_slots, (0, -cache.index_slots.shape[-1] % 16), value=-1
    )
    out, _, lse = load(f"{OPS}.xpu_mla_sparse").triton_bf16_mla_sparse_interface(
        q,
        by_slot(cache.k),
        slots,
        spec.scale,
        spec.v_dim,
        block_dpe=q.shape[-1] - spec.v_dim,
        attn_sink=spec.sink_logits,
    )
    return out, lse


SPLIT = {"k_split": 8, "v_split": 1}
"""vLLM splits keys into pieces of 16 bytes, so f32 would have 4."""
KERNELS: dict[str, dict[str, Any]] = {
    "append": {"append": append, "features": ["padded_steps"]},
    "append_split": {"append": append, "features": ["padded_steps"], **SPLIT},
    "unified": {"attend": unified, "features": ["softcap", "alibi", "sink_logits"]},
    "prefix_prefill": {"attend": prefix_prefill, "features": ["alibi", "sink_logits"], **SPLIT},
    "decode": {"attend": decode, "features": ["softcap", "v_dim"]},
    "mla_decode": {"attend": decode, **MLA},
    "sparse_mla": {
        "attend": sparse_mla,
        "features": ["sink_logits", "empty_rows"],
        "lse_has_sink": False,
        "empty_lse": -1e30 * math.log(2),
        **SPARSE_MLA,
    },
    **{
        kv_dtype: {
            "append": append_per_token,
            "attend": unified,
            "features": ["padded_steps"],
            "kv_dtype": kv_dtype,
            "arch": 90,
        }
        for kv_dtype in PER_TOKEN
    },
}


def check(kernel: str, **options: Any) -> attnlab.Report:
    options = USUAL | KERNELS[kernel] | options
    if kernel not in PER_TOKEN or options["device"] != "emulator":
        return attnlab.check_paged(**options)
    # Where V starts within K's pages, unified attention reaches it from K's pointer, on purpose.
    with attnlab.emulate(options["arch"], bounds="storage"):
        return attnlab.check_paged(**options)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in KERNELS:
        raise SystemExit(f"give one of {', '.join(KERNELS)}")
    report = check(sys.argv[1])
    print(report)
    raise SystemExit(not report.ok)
