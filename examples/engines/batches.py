"""What the adapters share: their options, and what an engine works out for its kernels."""

from typing import Any

import torch
from torch import Tensor

from attnlab import PagedCache, Unsupported

DEVICE = "cuda" if torch.cuda.is_available() else "emulator"
USUAL: dict[str, Any] = {
    "framework": "torch",
    "device": DEVICE,
    "dtype": "bf16",
    "level": "quick",
    "head_dims": [32, 64, 80, 128, 256],  # tl.dot does not compile for a dim of 8
}
MLA: dict[str, Any] = {"latent": True, "head_dims": [576], "v_dim": 512, "kv_heads": 1}
"""DeepSeek's cache: 512 latent channels, which are also V, and 64 rotary ones."""
SPARSE_MLA = MLA | {"top_k": 80, "index_block": 1, "list_heads": "one", "page_size": 1}


def ranges(begins: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """All the ranges end to end: the index of each element's range, and the element."""
    lengths = (ends - begins).long()
    owners = torch.repeat_interleave(lengths)
    return owners, torch.arange(len(owners), device=ends.device) + (ends - lengths.cumsum(0))[
        owners
    ]


def queries(cache: PagedCache) -> tuple[Tensor, Tensor]:
    """The request and the position of each row of q."""
    return ranges(cache.q_offsets, cache.q_offsets + cache.q_indptr.diff())


def places(cache: PagedCache, requests: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """The page and the offset of each of these keys."""
    pages = cache.page_table[requests, positions // cache.page_size]
    return pages.long(), positions % cache.page_size


def by_slot(pages: Tensor) -> Tensor:
    """As [slots, kv_heads, dim], for kernels in which one stride must lead through all pages."""
    try:
        return pages.view(-1, *pages.shape[2:])
    except RuntimeError:
        raise Unsupported("the cache's slots are not evenly spaced") from None


def longest_query(cache: PagedCache) -> int:
    return int(cache.q_indptr.diff().max())


def unwritten(q: Tensor, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """The engines use torch.empty. NaN shows any element that a kernel should have written."""
    return q.new_full(shape, torch.nan, dtype=dtype)
