"""Paged kernels and caches that are each right but for one fault."""

import weakref
from dataclasses import replace

import numpy as np
from faulty_functions import (
    element_strides,
    memory_under,
    read_as_dense,
    require,
    right,
)

from numpy_attention import Cache, append_paged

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
