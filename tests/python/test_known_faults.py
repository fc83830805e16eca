"""The default suite finds known faults unaided, several of them from released kernels.

Each model is right but for its one fault. It refuses cases in which that fault cannot show, which
saves time, and cannot help the suite to find it.
"""

import weakref
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from honest_kernels import Tiled, divide, rounded, visible
from numpy.lib.stride_tricks import as_strided

import attnlab
from numpy_attention import Cache, append_paged

right_with_lse = partial(Tiled(tile=1024), dtype="f32")


def right(q, k, v, spec):
    return right_with_lse(q, k, v, spec)[0]


def require(condition):
    if not condition:
        raise attnlab.Unsupported("not a case for this model")


def group_of(q, k):
    return q.shape[1] // k.shape[1]


# Functions: sizes and heads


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


# Functions: options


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


# Functions: data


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


# Functions: memory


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


# Paged kernels


def attend_pages(q, cache, spec):
    out = np.zeros((*q.shape[:2], cache.v.shape[3]), np.float32)
    for request in np.flatnonzero(np.diff(cache.q_indptr)):
        rows = slice(*cache.q_indptr[request : request + 2])
        entries, offsets = np.divmod(np.arange(cache.kv_lens[request]), cache.page_size)
        places = cache.page_table[request, entries], offsets
        own_spec = replace(spec, q_offset=cache.q_offsets[request])
        out[rows] = right(q[rows], cache.k[places], cache.v[places], own_spec)
    return out


def require_if_large(condition, q, cache):
    """Small steps are always served, because the fault may show in a later step of their case."""
    products = np.diff(cache.q_indptr) @ cache.kv_lens.astype(np.int64) * q.shape[1] * q.shape[2]
    require(condition or (products <= 1 << 22 and len(cache.kv_lens) <= 16))


def wraps_past_128_requests(q, cache, spec):
    requests = np.arange(len(cache.kv_lens))
    require_if_large(len(requests) > 128, q, cache)
    return attend_pages(q, replace(cache, page_table=cache.page_table[requests % 128]), spec)


def keeps_15_bits_of_page_ids(q, cache, spec):
    require_if_large(np.any(cache.kv_indices > 32767), q, cache)
    return attend_pages(q, replace(cache, page_table=cache.page_table & 32767), spec)


def fails_to_launch_past_65535_requests(q, cache, spec):
    if len(cache.kv_lens) > 65535:
        return np.zeros((*q.shape[:2], cache.v.shape[3]), np.float32)
    require_if_large(False, q, cache)
    return attend_pages(q, cache, spec)


def shares_a_count_with_its_neighbour(size, q, cache, spec):
    """Neighbours that decode at nearly one length share the shorter's count of blocks of keys."""
    lengths = cache.kv_lens.copy()
    decodes = np.diff(cache.q_indptr) == 1
    alike = decodes[:-1] & decodes[1:] & (abs(np.diff(lengths)) <= 8)
    for first in np.flatnonzero(alike):
        pair = slice(first, first + 2)
        covered = -(-cache.kv_lens[pair].min() // size) * size
        lengths[pair] = np.minimum(lengths[pair], covered)
    require_if_large(np.any(lengths != cache.kv_lens), q, cache)
    return attend_pages(q, replace(cache, kv_lens=lengths), spec)


def shares_a_count_of_pages(q, cache, spec):
    require(cache.page_size >= 16)  # with smaller pages, any two lengths lie across an edge
    return shares_a_count_with_its_neighbour(cache.page_size, q, cache, spec)


def shares_a_count_of_tiles(q, cache, spec):
    return shares_a_count_with_its_neighbour(64, q, cache, spec)


def shares_a_count_of_splits(q, cache, spec):
    return shares_a_count_with_its_neighbour(512, q, cache, spec)


used_plans = weakref.WeakSet()


def never_resets_its_split_counter(q, cache, spec):
    """The last split to finish merges a long row. On a second call, none finds itself the last."""
    is_split = np.repeat(cache.kv_lens > 256, np.diff(cache.q_indptr))
    require_if_large(is_split.any(), q, cache)
    out = attend_pages(q, cache, spec)
    if cache in used_plans:
        out[is_split] = 0
    used_plans.add(cache)
    return out


def zeroes_the_page_table(q, cache, spec):
    out = attend_pages(q, cache, spec)
    cache.page_table[:] = 0
    return out


def takes_a_strided_q_as_dense(q, cache, spec):
    require_if_large(not q.flags.c_contiguous, q, cache)
    return attend_pages(q if q.flags.c_contiguous else read_as_dense(q), cache, spec)


def takes_new_tokens_as_dense(k, v, cache):
    append_paged(*(x if x.flags.c_contiguous else read_as_dense(x) for x in (k, v)), cache)


def writes_padding_to_the_last_slot(k, v, cache):
    append_paged(k, v, replace(cache, slots=cache.slots % (len(cache.k) * cache.page_size)))


def writes_v_with_the_strides_of_k(k, v, cache):
    """As in vLLM's Triton reshape_and_cache_flash."""
    pages, offsets = np.divmod(cache.slots, cache.page_size)
    cache.k[pages, offsets] = k
    page_stride, token_stride, head_stride, _ = element_strides(cache.k)
    tokens, heads, channels = np.indices(v.shape, sparse=True)
    starts = pages * page_stride + offsets * token_stride
    memory = memory_under(cache.v)
    memory[(starts[tokens] + heads * head_stride + channels) % len(memory)] = v


# Caches


class KeepsTheCallersBuffers(Cache):
    def step(self, request, q, k, v):
        chunks = self.tokens.setdefault(request, [])
        chunks.append((k, v))
        keys, values = map(np.concatenate, zip(*chunks, strict=True))
        return right(q, keys, values, replace(self.spec, q_offset=len(keys) - len(q)))


class CountsOnlySevenHolders(Cache):
    """A prompt's count of holders stops at 7, so its pages can be freed under the last holder.

    Freed pages keep their contents until the pool has handed out its 2,048 fresh tokens.
    """

    def __init__(self, spec):
        super().__init__(spec)
        self.prompt_of = {}
        self.holders = {}
        self.fresh_tokens = 2048

    def step(self, request, q, k, v):
        prompt = self.prompt_of.setdefault(request, object())
        old_k, old_v = self.tokens.get(request, (k[:0], v[:0]))
        self.fresh_tokens -= len(k)
        if self.holders.setdefault(prompt, 1) <= 0 and self.fresh_tokens < 0:
            old_k, old_v = np.zeros_like(old_k), np.zeros_like(old_v)
        k, v = self.tokens[request] = np.concatenate([old_k, k]), np.concatenate([old_v, v])
        return right(q, k, v, replace(self.spec, q_offset=len(k) - len(q)))

    def fork(self, parent, child):
        self.tokens[child] = self.tokens[parent]
        prompt = self.prompt_of[child] = self.prompt_of[parent]
        self.holders[prompt] = min(self.holders[prompt] + 1, 7)

    def release(self, request):
        super().release(request)
        if request in self.prompt_of:
            self.holders[self.prompt_of.pop(request)] -= 1


def row(check, role, model, *features, dtype="f32", level="standard"):
    """`level` is the lowest that finds it."""
    run = partial(check, **{role: model}, dtype=dtype, features=features, level=level)
    return pytest.param(run, id=model.__name__)


# Functions claim bf16 where they can, because its wide bound hides the most.
function = partial(row, attnlab.check, "fn", dtype="bf16")
attend = partial(row, attnlab.check_paged, "attend")
append = partial(row, attnlab.check_paged, "append")
stateful = partial(row, attnlab.check_cache, "make")

FAULTS = [
    function(adds_a_finite_mask, level="quick"),
    function(takes_a_score_of_0_for_hidden, level="quick"),
    function(reuses_the_first_block_of_q, level="quick"),
    function(interleaves_heads_from_4096_keys),
    function(gives_zeros_for_groups_of_8, level="quick"),
    function(lets_tiles_of_heads_straddle_groups),
    function(lets_tiles_of_heads_straddle_groups_in_decode),
    function(ignores_channels_past_256, level="quick"),
    function(drops_softcap_past_2048_keys, "softcap"),
    function(counts_splits_as_if_causal, "non_causal"),
    function(leaves_padding_unmasked_under_softcap, "softcap", "non_causal"),
    function(softcaps_masked_padding, "softcap", "non_causal", dtype="f32"),
    function(measures_alibi_from_the_chunk, "alibi", "sink_logits", level="quick"),
    function(drops_the_window_under_alibi, "alibi", level="quick"),
    function(takes_the_maximum_before_the_mask, level="quick"),
    function(drops_small_weights, level="quick"),
    function(casts_bf16_through_f16, level="quick"),
    function(clamps_scores_under_alibi, "alibi", dtype="bf16"),
    function(starts_the_maximum_at_0_with_sink_logits, "sink_logits"),
    function(leaves_the_sink_out_of_the_maximum, "sink_logits"),
    function(sums_values_in_f16, dtype="f16"),
    function(takes_transposed_views_as_dense, "strided_inputs", dtype="f32", level="quick"),
    function(takes_slices_of_fused_qkv_as_dense, "strided_inputs", dtype="f32", level="quick"),
    function(trusts_the_stride_of_a_single_head, "strided_inputs", dtype="f32", level="quick"),
    function(scales_q_in_place, dtype="f32", level="quick"),
    attend(wraps_past_128_requests),
    attend(keeps_15_bits_of_page_ids, level="quick"),
    attend(fails_to_launch_past_65535_requests),
    attend(shares_a_count_of_pages),
    attend(shares_a_count_of_tiles),
    attend(shares_a_count_of_splits),
    attend(never_resets_its_split_counter),
    attend(zeroes_the_page_table, level="quick"),
    attend(takes_a_strided_q_as_dense, "strided_inputs", level="quick"),
    append(takes_new_tokens_as_dense, "strided_inputs", level="quick"),
    append(writes_padding_to_the_last_slot, "padded_steps", level="quick"),
    append(writes_v_with_the_strides_of_k, level="quick"),
    stateful(KeepsTheCallersBuffers, level="quick"),
    stateful(CountsOnlySevenHolders, "fork"),
]


def require_found(run, level):
    report = run(level=level, stop_at_failure=True, diagnose=False)
    assert report.wrong > 0, report
    # An exception also counts as wrong, but would be a slip in the model and not its fault.
    assert not any("it raised" in result["message"] for result in report.results), report


@pytest.mark.long
@pytest.mark.parametrize("run", FAULTS)
def test_the_default_suite_finds(run):
    require_found(run, "standard")


@pytest.mark.parametrize(
    "run", [each for each in FAULTS if each.values[0].keywords["level"] == "quick"]
)
def test_the_quick_suite_finds(run):
    require_found(run, "quick")
