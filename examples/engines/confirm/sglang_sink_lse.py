"""Extend attention's lse overflows where the sink is far above every score."""

import math

import torch
from interpreted import DIM, integers, load


def lse_of(score: float) -> float:
    q, k = torch.zeros(2, 1, 1, DIM)
    q[..., 0], k[..., 0] = 1, score
    out, lse = torch.empty_like(q), torch.empty(1, 1)
    load("sglang.kernels.ops.attention.extend_attention").extend_attention_fwd(
        *(q, k, k, out, k, k, integers(0, 1), integers(0, 0), integers(0)),
        custom_mask=None,
        is_causal=True,
        mask_indptr=None,
        max_len_extend=1,
        k_scale=1.0,
        v_scale=1.0,
        sm_scale=1.0,
        sinks=torch.zeros(1),
        lse_extend=lse,
    )
    return lse.item()


near, far = lse_of(-80), lse_of(-90)
print(f"with a sink of 0, lse should be 0: for a score of -80, {near:g}; for -90, {far:g}")
assert abs(near) < 1e-4 and far == math.inf
