"""Decode attention gives some query heads the values of another KV head."""

import torch
from interpreted import DIM, integers, vllm


def heads_that_read_kv_head_1(heads: int) -> list[int]:
    q, v = torch.zeros(1, heads, DIM), torch.zeros(1, 1, 2, DIM)
    v[:, :, 1] = 1
    out, lse = torch.zeros_like(q), torch.zeros(1, heads)
    vllm("triton_decode_attention").decode_attention_fwd(
        q, 0 * v, v, out, lse, integers([0]), integers(1), torch.zeros(1, heads, 1, DIM + 1), 1, 1.0
    )
    return out[0, :, 0].nonzero().flatten().tolist()


even, odd = heads_that_read_kv_head_1(32), heads_that_read_kv_head_1(34)
print(f"32/2 heads: KV head 1 serves heads {even[0]} to {even[-1]}, and should serve 16 to 31")
print(f"34/2 heads: KV head 1 serves heads {odd[0]} to {odd[-1]}, and should serve 17 to 33")
assert even == list(range(16, 32)) and odd == [32, 33]
