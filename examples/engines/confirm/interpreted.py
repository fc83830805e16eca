"""The engines' kernels on one request, under Triton's interpreter and without attnlab.

Each script here prints a right result and a wrong one, and fails unless it sees both.
"""

import os
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

os.environ["TRITON_INTERPRET"] = "1"
sys.path.append(str(Path(__file__).parent.parent))
vars(torch.cuda).update(
    get_device_capability=lambda device=None: (8, 0),
    get_device_properties=lambda device=None: type("A100", (), {"major": 8, "minor": 0}),
)

from stand_ins import load

DIM = PAGE = 16
ONE = torch.tensor(1.0)


def vllm(file: str) -> Any:
    return load(f"vllm.v1.attention.ops.{file}")


def integers(*values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.int32)


def page_of(values: list[float]) -> Tensor:
    """[PAGE, DIM], with each token's value in all its channels."""
    return torch.tensor(values + [0.0] * (PAGE - len(values)))[:, None].repeat(1, DIM)


def unified(
    values: list[float],
    queries: int,
    table: Tensor,
    stored: torch.dtype = torch.float32,
    **options: Any,
) -> float:
    """The last query's output, with one head and all of q·k zero."""
    q, v = torch.zeros(queries, 1, DIM), page_of(values)[None, :, None].to(stored)
    out = torch.empty_like(q)
    vllm("triton_unified_attention").unified_attention(
        *(q, torch.zeros_like(v), v, out),
        *(integers(0, queries), queries, integers(len(values)), len(values)),
        softmax_scale=1.0,
        causal=True,
        block_table=table,
        softcap=0,
        q_descale=None,
        k_descale=None,
        v_descale=None,
        **{"window_size": (-1, -1)} | options,
    )
    return out[-1, 0, 0].item()


def prefix_prefill(cached: list[float], new: float, table: Tensor, **options: Any) -> float:
    """The output of one new token after the cached ones, with one head and all of q·k zero."""
    q, v, keys = torch.zeros(1, 1, DIM), torch.full((1, 1, DIM), new), len(cached) + 1
    k_cache = torch.zeros(1, 1, DIM // 4, PAGE, 4)
    v_cache = page_of(cached).T.contiguous()[None, None]
    out = torch.empty_like(q)
    vllm("prefix_prefill").context_attention_fwd(
        *(q, q, v, out, "auto", k_cache, v_cache, table),
        *(integers(0, 1), integers(keys), keys, 1, ONE, ONE),
        **options,
    )
    return out[0, 0, 0].item()


def wide_table() -> Tensor:
    return integers([0] * 8)
