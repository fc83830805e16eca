"""A paged cache in Triton. Without a GPU it is compiled for one, and checked on the emulator."""

import os
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

import attnlab
from attnlab import PagedCache, Spec

DEVICE = "cuda" if torch.cuda.is_available() else "emulator"
if os.environ.get("TRITON_INTERPRET") == "1":
    DEVICE = "cpu"
BLOCK = tl.constexpr(64)


@triton.jit
def rows_at(
    cache: tl.tensor, strides: tl.tuple, pages: tl.tensor, offsets: tl.tensor, head: int
) -> tl.tensor:
    """The strides are those of a page, a token and a head."""
    return cache + pages.to(tl.int64) * strides[0] + offsets * strides[1] + head * strides[2]


# Triton would compile anew wherever one of these is 1 or a multiple of 16.
@triton.jit(do_not_specialize=["tokens", "page_size"])
def append_kernel(
    new: tl.tensor,
    cache: tl.tensor,
    strides: tl.tuple,
    slots: tl.tensor,
    tokens: int,
    page_size: int,
    DIM: tl.constexpr,
) -> None:
    token = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    head, heads, dims = tl.program_id(1), tl.num_programs(1), tl.arange(0, DIM)[None, :]
    live = token < tokens
    slot = tl.load(slots + token, live, 0)
    rows = rows_at(cache, strides, slot // page_size, slot % page_size, head)
    tl.store(rows + dims, tl.load(new + (token * heads + head) * DIM + dims, live), live)


@triton.jit(do_not_specialize=["table_width", "page_size", "group", "window"])
def attend_kernel(
    q: tl.tensor,
    out: tl.tensor,
    q_indptr: tl.tensor,
    k_cache: tl.tensor,
    k_strides: tl.tuple,
    v_cache: tl.tensor,
    v_strides: tl.tuple,
    page_table: tl.tensor,
    table_width: int,
    kv_lens: tl.tensor,
    page_size: int,
    group: int,
    window: int,
    scale: float,
    DIM: tl.constexpr,
) -> None:
    """A block of one request's queries, in one head."""
    block, head, request = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    first = tl.load(q_indptr + request)
    q_len, kv_len = tl.load(q_indptr + request + 1) - first, tl.load(kv_lens + request)
    if block * BLOCK >= q_len:
        return
    query, dims = block * BLOCK + tl.arange(0, BLOCK)[:, None], tl.arange(0, DIM)[None, :]
    places = ((first + query) * tl.num_programs(1) + head) * DIM + dims
    queries = tl.load(q + places, query < q_len, 0.0)
    position = kv_len - q_len + query

    highest = tl.full((BLOCK, 1), float("-inf"), tl.float32)
    total = tl.zeros((BLOCK, 1), tl.float32)
    sums = tl.zeros((BLOCK, DIM), tl.float32)
    first_position = kv_len - q_len + block * BLOCK
    end = tl.minimum(first_position + BLOCK, kv_len)
    for begin in range(tl.maximum(first_position - window + 1, 0), end, BLOCK):
        key = begin + tl.arange(0, BLOCK)[:, None]
        live = key < end  # the rest may be NaN, which a weight of 0 would not remove
        pages = tl.load(page_table + request * table_width + key // page_size, live, 0)
        k = tl.load(
            rows_at(k_cache, k_strides, pages, key % page_size, head // group) + dims, live, 0.0
        )
        v = tl.load(
            rows_at(v_cache, v_strides, pages, key % page_size, head // group) + dims, live, 0.0
        )
        distance = position - tl.trans(key)
        scores = tl.dot(queries, tl.trans(k), input_precision="ieee") * scale
        scores = tl.where((distance >= 0) & (distance < window), scores, float("-inf"))

        new_highest = tl.maximum(highest, tl.max(scores, 1, keep_dims=True))
        shift = tl.where(new_highest == float("-inf"), 0.0, new_highest)
        weights, decay = tl.exp(scores - shift), tl.exp(highest - shift)
        total = total * decay + tl.sum(weights, 1, keep_dims=True)
        sums = sums * decay + tl.dot(weights.to(v.dtype), v, input_precision="ieee")
        highest = new_highest
    tl.store(out + places, sums / tl.where(total > 0, total, 1.0), query < q_len)


def append(k: Tensor, v: Tensor, cache: PagedCache) -> None:
    tokens, heads, dim = k.shape
    for new, pages in ((k, cache.k), (v, cache.v)):
        append_kernel[triton.cdiv(tokens, BLOCK), heads](
            new, pages, pages.stride(), cache.slots, tokens, cache.page_size, dim
        )


def attend(q: Tensor, cache: PagedCache, spec: Spec) -> Tensor:
    tokens, heads, dim = q.shape
    batch, table_width = cache.page_table.shape
    out = torch.empty_like(q)
    attend_kernel[triton.cdiv(tokens, BLOCK), heads, batch](
        q,
        out,
        cache.q_indptr,
        cache.k,
        cache.k.stride(),
        cache.v,
        cache.v.stride(),
        cache.page_table,
        table_width,
        cache.kv_lens,
        cache.page_size,
        heads // cache.k.shape[2],
        spec.window or 2**30,
        spec.scale,
        dim,
    )
    return out


def check(**options: Any) -> attnlab.Report:
    return attnlab.check_paged(
        attend=attend,
        append=append,
        framework="torch",
        device=DEVICE,
        head_dims=[32],
        poison="nan",
        **options,
    )


if __name__ == "__main__":
    report = check(level="quick", dtype="f16")
    print(report)
    raise SystemExit(not report.ok)
