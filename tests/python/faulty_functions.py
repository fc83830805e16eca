"""Attention functions that are each right but for one fault."""

from dataclasses import replace
from functools import partial

import numpy as np
from honest_kernels import Tiled, divide, rounded, visible
from numpy.lib.stride_tricks import as_strided

import attnlab

right_with_lse = partial(Tiled(tile=1024), dtype="f32")


def right(q, k, v, spec):
    return right_with_lse(q, k, v, spec)[0]


def require(condition):
    if not condition:
        raise attnlab.Unsupported("not a case for this model")


def group_of(q, k):
    return q.shape[1] // k.shape[1]


# Sizes and heads


def reuses_the_first_block_of_q(q, k, v, spec):
    require(len(q) > 128)
    return right(q[np.arange(len(q)) % 128], k, v, spec)


def with_kv_heads(kv_head_of, q, k, v, spec):
    """Query head h reads KV head kv_head_of[h]."""
    require(np.any(kv_head_of != np.arange(q.shape[1]) // group_of(q, k)))
    out = np.empty((*q.shape[:2], v.shape[2]), np.float32)
    for kv_head in np.unique(kv_head_of):
        heads = kv_head_of == kv_head
        out[:, heads] = right(q[:, heads], k[:, [kv_head]], v[:, [kv_head]], spec)
    return out


def interleaves_heads_from_4096_keys(q, k, v, spec):
    require(len(k) >= 4096)
    return with_kv_heads(np.arange(q.shape[1]) % k.shape[1], q, k, v, spec)


def gives_zeros_for_groups_of_8(q, k, v, spec):
    require(group_of(q, k) == 8)
    return np.zeros((*q.shape[:2], v.shape[2]), np.float32)


def lets_tiles_of_heads_straddle_groups(q, k, v, spec):
    """Tiles of 16 heads lie end to end, but pick their KV head as if each group began a tile."""
    require(group_of(q, k) > 16)
    tiles_per_group = -(-group_of(q, k) // 16)
    return with_kv_heads(np.arange(q.shape[1]) // 16 // tiles_per_group, q, k, v, spec)


def lets_tiles_of_heads_straddle_groups_in_decode(q, k, v, spec):
    """As in vLLM's Triton decode kernel."""
    require(len(q) == 1)
    return lets_tiles_of_heads_straddle_groups(q, k, v, spec)


def ignores_channels_past_256(q, k, v, spec):
    require(q.shape[2] > 256)
    return right(q[..., :256], k[..., :256], v, spec)


# Options


def drops_softcap_past_2048_keys(q, k, v, spec):
    require(spec.softcap is not None and len(k) > 2048)
    return right(q, k, v, replace(spec, softcap=None))


def counts_splits_as_if_causal(q, k, v, spec):
    """A block of 128 queries gets splits of 256 keys for its window, but none for later keys."""
    require(not spec.causal and spec.window is not None)
    covered = -(-(spec.window + 128) // 256) * 256
    require(len(k) > covered)
    outs = []
    for first in range(0, len(q), 128):
        position = spec.q_offset + first
        end = max(position - spec.window + 1, 0) + covered
        outs.append(
            right(q[first : first + 128], k[:end], v[:end], replace(spec, q_offset=position))
        )
    return np.concatenate(outs)


def weighs_padding(score_of_padding, q, k, v, spec):
    """With no mask to apply, a path for 64 queries or more pads its keys to whole tiles."""
    padding = -len(k) % 64
    require(spec.softcap is not None and not spec.causal and spec.window is None)
    require(len(q) >= 64 and padding > 0)
    # Keys with one score and no value act together as a sink logit.
    logit = score_of_padding(spec.softcap) + np.log(padding)
    return right(q, k, v, replace(spec, sink_logits=np.full(q.shape[1], logit, np.float32)))


def leaves_padding_unmasked_under_softcap(q, k, v, spec):
    return weighs_padding(lambda softcap: 0, q, k, v, spec)


def softcaps_masked_padding(q, k, v, spec):
    """As in ggml's CPU path. The cap turns a score of -inf into -softcap."""
    return weighs_padding(lambda softcap: -softcap, q, k, v, spec)


def with_mask(apply, q, k, v, spec):
    require(q.shape[1] * len(q) * len(k) < 2**20 and group_of(q, k) == 1)
    scores = np.einsum("qhd,khd->hqk", q, k) * spec.scale
    positions = spec.q_offset + np.arange(len(q))[:, None]
    scores = apply(scores, visible(positions, np.arange(len(k)), spec))
    weights = np.exp(scores - scores.max(-1, keepdims=True).clip(-1e30))
    return np.einsum("hqk,khd->qhd", divide(weights, weights.sum(-1, keepdims=True)), v)


def adds_a_finite_mask(q, k, v, spec):
    return with_mask(lambda scores, seen: scores - 1e4 * ~seen, q, k, v, spec)


def takes_a_score_of_0_for_hidden(q, k, v, spec):
    return with_mask(lambda scores, seen: np.where(scores * seen, scores, -np.inf), q, k, v, spec)


def measures_alibi_from_the_chunk(q, k, v, spec):
    """As in vLLM's unified attention. A whole row's scores shift, but its sink logit does not."""
    require(spec.alibi_slopes is not None and spec.sink_logits is not None and len(q) > 1)
    out, lse = right_with_lse(q, k, v, replace(spec, sink_logits=None))
    lse = lse + np.arange(len(q))[:, None] * spec.alibi_slopes
    return out * np.exp(lse - np.logaddexp(lse, spec.sink_logits))[..., None]


def drops_the_window_under_alibi(q, k, v, spec):
    """As in vLLM's prefix prefill."""
    require(spec.alibi_slopes is not None and spec.window is not None and len(k) > spec.window)
    return right(q, k, v, replace(spec, window=None))


# Data


def dense_scores(q, k, spec):
    """The scores [heads, queries, keys] before the mask, and the mask [queries, keys]."""
    require(len(q) * len(k) * q.shape[1] <= 1 << 24 and k.size * group_of(q, k) <= 1 << 25)
    scores = by_head(q, q) @ by_head(k, q).swapaxes(1, 2) * np.float32(spec.scale)
    return scores, visible(spec.q_offset + np.arange(len(q))[:, None], np.arange(len(k)), spec)


def by_head(x, q):
    """[q_heads, tokens, dim], in float32."""
    return x.astype(np.float32).swapaxes(0, 1).repeat(group_of(q, x), 0)


def row_maximum(scores, seen):
    return scores.max(-1, keepdims=True, where=seen, initial=-np.inf)


def weights_below(maximum, scores, seen):
    return np.exp(np.where(seen, scores - maximum, -np.inf))


def weighted_mean(weights, q, v):
    return divide(weights @ by_head(v, q), weights.sum(-1, keepdims=True)).swapaxes(0, 1)


def takes_the_maximum_before_the_mask(q, k, v, spec):
    """It loads only keys that some query sees, so poison in the others does not give it away."""
    require(len(q) > 1)
    scores, seen = dense_scores(q, k, spec)
    return weighted_mean(weights_below(row_maximum(scores, seen.any(0)), scores, seen), q, v)


def drops_small_weights(q, k, v, spec):
    scores, seen = dense_scores(q, k, spec)
    weights = weights_below(row_maximum(scores, seen), scores, seen)
    small = weights < np.exp(-9)
    require(np.any(small & seen))
    return weighted_mean(np.where(small, 0, weights), q, v)


def casts_bf16_through_f16(q, k, v, spec):
    """The cast saturates, so poison in hidden keys does not give it away."""
    require(any(abs(x).max(initial=0) > 65504 for x in (q, k, v)))
    return right(*(rounded(x.clip(-65504, 65504), "f16") for x in (q, k, v)), spec)


def clamps_scores_under_alibi(q, k, v, spec):
    require(spec.alibi_slopes is not None and len(q) * len(k) < 10_000)
    return eager(q, k, v, spec, change=lambda scores: scores.clip(-50, 50))


def starts_the_maximum_at_0_with_sink_logits(q, k, v, spec):
    require(spec.sink_logits is not None and len(q) * len(k) < 10_000)
    return eager(q, k, v, spec, least_maximum=0)


def eager(q, k, v, spec, change=lambda scores: scores, least_maximum=-np.inf):
    require(spec.softcap is None)
    k, v = (np.repeat(each.astype(np.float32), group_of(q, k), 1) for each in (k, v))
    scores = change(spec.scale * np.einsum("qhd,khd->hqk", q.astype(np.float32), k))
    positions, keys = np.arange(len(k) - len(q), len(k))[:, None], np.arange(len(k))
    if spec.alibi_slopes is not None:
        scores -= spec.alibi_slopes[:, None, None] * (positions - keys)
    scores = np.where(visible(positions, keys, spec), scores, -np.inf)
    sinks = -np.inf if spec.sink_logits is None else spec.sink_logits[:, None, None]
    maximum = np.maximum(scores.max(-1, keepdims=True), np.maximum(sinks, least_maximum))
    weights = np.exp(scores - maximum)
    total = weights.sum(-1, keepdims=True) + np.exp(sinks - maximum)
    return np.einsum("hqk,khd->qhd", divide(weights, total), v)


def leaves_the_sink_out_of_the_maximum(q, k, v, spec):
    """As in SGLang's extend attention. A sink far above all scores overflows the denominator."""
    require(spec.sink_logits is not None)
    maximum = row_maximum(*dense_scores(q, k, spec))[..., 0].T
    with np.errstate(over="ignore"):
        overflows = np.isinf(np.exp(spec.sink_logits - maximum))
    require(overflows.any())
    out, lse = right_with_lse(q, k, v, spec)
    return out, np.where(overflows, np.inf, lse)


def sums_values_in_f16(q, k, v, spec):
    """As in ggml's CPU path, key by key."""
    require(q.size * len(k) <= 1 << 23)
    scores, seen = dense_scores(q, k, spec)
    weights = weights_below(row_maximum(scores, seen), scores, seen)
    values = by_head(v, q)
    sums = np.zeros((q.shape[1], len(q), v.shape[2]), np.float16)
    with np.errstate(over="ignore"):
        for key in range(len(k)):
            sums += weights[:, :, key, None] * values[:, None, key]
    return (sums / weights.sum(-1, keepdims=True)).swapaxes(0, 1)


# Memory


def element_strides(x):
    return [stride // x.itemsize for stride in x.strides]


def memory_under(x):
    """A flat view from the first element of x to its last, with the gaps between them."""
    require(x.size > 0 and min(x.strides) >= 0)
    span = 1 + np.dot(np.subtract(x.shape, 1), element_strides(x))
    return as_strided(x, (span,), (x.itemsize,))


def read_with_strides(x, token_stride, head_stride):
    """Addresses wrap around, so that a wrong stride stays within the array's memory."""
    require(x.size <= 1 << 22)
    memory = memory_under(x)
    tokens, heads, channels = np.indices(x.shape, sparse=True)
    return memory[(tokens * token_stride + heads * head_stride + channels) % len(memory)]


def read_as_dense(x):
    return read_with_strides(x, x.shape[1] * x.shape[2], x.shape[2])


def is_transposed(x):
    return min(x.shape[:2]) > 1 and x.strides[1] > x.strides[0]


def is_slice_of_wider_rows(x):
    return len(x) > 1 and element_strides(x)[0] > x.shape[1] * x.shape[2]


def misreads(is_misread, read, q, k, v, spec):
    require(any(map(is_misread, (q, k, v))))
    return right(*(read(x) if is_misread(x) else x for x in (q, k, v)), spec)


def takes_transposed_views_as_dense(q, k, v, spec):
    return misreads(is_transposed, read_as_dense, q, k, v, spec)


def takes_slices_of_fused_qkv_as_dense(q, k, v, spec):
    return misreads(is_slice_of_wider_rows, read_as_dense, q, k, v, spec)


def trusts_the_stride_of_a_single_head(q, k, v, spec):
    """It steps from token to token by that stride, which may be anything on an axis of size 1."""

    def is_misread(x):
        return x.shape[1] == 1 and element_strides(x)[1] != x.shape[2]

    def read(x):
        return read_with_strides(x, element_strides(x)[1], 0)

    return misreads(is_misread, read, q, k, v, spec)


def scales_q_in_place(q, k, v, spec):
    q *= spec.scale
    return right(q, k, v, replace(spec, scale=1))
