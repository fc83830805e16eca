"""PyTorch's scaled_dot_product_attention and FlexAttention, checked and swept."""

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention

import attnlab
from attnlab import Spec

MASK_FEATURES = ["sink_tokens", "non_causal", "prefix", "lookahead", "local_block", "q_offset"]
SDPA_FEATURES = [*MASK_FEATURES, "empty_rows", "v_dim", "mask", "bias"]
FLEX_FEATURES = [*MASK_FEATURES, "v_dim", "softcap", "alibi"]


def is_visible(query: Tensor, key: Tensor, spec: Spec) -> Tensor:
    position = query + spec.q_offset
    visible = (key <= position) | (not spec.causal)
    if spec.prefix is not None:
        visible = visible | (key < spec.prefix) & (position >= 0) & (position < spec.prefix)
    if spec.window is not None:
        visible = visible & ((position - key < spec.window) | (key < spec.sink_tokens))
    if spec.lookahead is not None:
        visible = visible & (key - position <= spec.lookahead)
    if spec.local_block is not None:
        visible = visible & (key // spec.local_block == position // spec.local_block)
    return visible


def heads_first(x: Tensor) -> Tensor:
    return x.transpose(0, 1)[None]


def sdpa(q: Tensor, k: Tensor, v: Tensor, spec: Spec) -> Tensor:
    # is_causal=True would align the mask top-left.
    queries, keys = torch.arange(len(q), device=q.device), torch.arange(len(k), device=q.device)
    mask = is_visible(queries[:, None], keys, spec)
    if spec.mask is not None:
        mask = mask & heads_first(spec.mask)
    if spec.bias is not None:
        wide = torch.promote_types(q.dtype, spec.bias.dtype)
        mask = heads_first(spec.bias).to(wide).masked_fill(~mask, -torch.inf)
    out = scaled_dot_product_attention(
        heads_first(q), heads_first(k), heads_first(v), mask, scale=spec.scale, enable_gqa=True
    )
    return out[0].transpose(0, 1)


def flex(q: Tensor, k: Tensor, v: Tensor, spec: Spec) -> Tensor:
    def score_mod(score: Tensor, _: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        if spec.softcap is not None:
            score = spec.softcap * torch.tanh(score / spec.softcap)
        if spec.alibi_slopes is not None:
            score = score - spec.alibi_slopes[head] * (query + spec.q_offset - key).abs()
        return score

    blocks = create_block_mask(
        lambda _, __, query, key: is_visible(query, key, spec), 1, 1, len(q), len(k), q.device
    )
    inputs = heads_first(q), heads_first(k), heads_first(v)
    out = flex_attention(*inputs, score_mod, blocks, scale=spec.scale, enable_gqa=True)
    return out[0].transpose(0, 1)


if __name__ == "__main__":
    print(attnlab.check(sdpa, framework="torch", dtype="bf16", features=SDPA_FEATURES))
    for row in attnlab.sweep(sdpa, framework="torch", prompt=1024, window=256, chunk=[128, 1024]):
        print(row["phase"], row["chunk"], row["status"], row["gflops"])
