"""What a kernel can branch on: all about one request of one call, but its data."""

import math
from dataclasses import dataclass, replace

import numpy as np

from attnlab import PagedCache, Spec


@dataclass(frozen=True, kw_only=True)
class Request:
    q_lens: tuple[int, ...]
    """Of the whole batch, like kv_lens. A function of one sequence has a batch of one."""
    kv_lens: tuple[int, ...]
    index: int = 0
    kv_heads: int
    group: int
    head_dim: int
    dtype: str
    causal: bool = True
    window: int = 0
    """0 for none."""
    sink_tokens: int = 0
    softcap: bool = False
    alibi: bool = False
    sink_logits: bool = False
    custom_scale: bool = False
    latent: bool = False
    """V is the start of K, and narrower."""
    slots: int = 0
    """Of a query's list; 0 for none."""
    index_block: int = 1
    lists: int = 1
    """Of each query: 1, kv_heads or q_heads."""
    extra_keys: int = 0
    tree: bool = False
    spans: bool = False
    page_size: int = 0
    """0 for a function of one sequence, to which the fields below do not apply."""
    page_id: int = 0
    """The highest of the pages in the request's window."""
    heads_first: bool = False
    """A page is [head, token, dim] in memory."""
    token_gap: int = 0
    """Unused elements after each token of K."""
    page_gap: int = 0
    """Further unused elements after each page of K."""

    @property
    def queries(self) -> int:
        return self.q_lens[self.index]

    @property
    def keys(self) -> int:
        return self.kv_lens[self.index]

    @property
    def cached(self) -> int:
        return self.keys - self.queries

    @property
    def q_heads(self) -> int:
        return self.kv_heads * self.group

    @property
    def page_stride(self) -> int:
        return self.page_size * (self.kv_heads * self.head_dim + self.token_gap) + self.page_gap

    def __str__(self) -> str:
        text = (
            f"{self.dtype}, {self.queries} queries, {self.keys} keys, "
            f"{self.q_heads}/{self.kv_heads} heads of {self.head_dim}"
        )
        for name in _OPTIONAL_FIELDS:
            if value := getattr(self, name):
                text += f", {name}" if value is True else f", {name} {value}"
        if self.slots:
            text += f", {self.lists} lists of blocks of {self.index_block}"
        if not self.causal:
            text += ", non_causal"
        if self.page_size:
            text += f", request {self.index} of {len(self.q_lens)}"
        return text


_OPTIONAL_FIELDS = (
    *("window", "sink_tokens", "softcap", "alibi", "sink_logits", "custom_scale"),
    *("latent", "slots", "extra_keys", "tree", "spans"),
    *("page_size", "page_id", "heads_first", "token_gap", "page_gap"),
)


def dense_request(q: np.ndarray, k: np.ndarray, spec: Spec, dtypes: tuple[str, ...]) -> Request:
    """NumPy gets bf16 as float32, so the declared `dtypes` must not hold both bf16 and f32."""
    kv_heads, head_dim = k.shape[-2:]
    return Request(
        q_lens=(len(q),),
        kv_lens=(len(k),),
        kv_heads=kv_heads,
        group=q.shape[1] // kv_heads,
        head_dim=head_dim,
        dtype="f16" if q.dtype == np.float16 else "bf16" if "bf16" in dtypes else "f32",
        causal=spec.causal,
        window=spec.window or 0,
        sink_tokens=spec.sink_tokens,
        softcap=spec.softcap is not None,
        alibi=spec.alibi_slopes is not None,
        sink_logits=spec.sink_logits is not None,
        custom_scale=not math.isclose(spec.scale, head_dim**-0.5, rel_tol=1e-4),
        latent=spec.latent and spec.v_dim < head_dim,
        slots=0 if spec.indices is None else spec.indices.shape[2],
        index_block=spec.index_block,
        lists=1 if spec.indices is None else spec.indices.shape[1],
        extra_keys=0 if spec.extra_keys is None else len(spec.extra_keys),
        tree=spec.parents is not None,
        spans=spec.spans is not None,
    )


def paged_requests(
    q: np.ndarray, cache: PagedCache, spec: Spec, dtypes: tuple[str, ...]
) -> list[Request]:
    """The requests that have queries."""
    _, page_size, kv_heads, head_dim = cache.k.shape
    page_stride, token_stride, head_stride, _ = (s // cache.k.itemsize for s in cache.k.strides)
    token_gap = max(token_stride - kv_heads * head_dim, 0)
    batch = replace(
        dense_request(q, cache.k, spec, dtypes),
        q_lens=tuple(np.diff(cache.q_indptr).tolist()),
        kv_lens=tuple(cache.kv_lens.tolist()),
        page_size=page_size,
        heads_first=head_stride > token_stride and kv_heads > 1 and page_size > 1,
        token_gap=token_gap,
        page_gap=page_stride - page_size * (kv_heads * head_dim + token_gap),
    )

    def highest_page(index: int) -> int:
        first_key = max(cache.q_offsets[index] - spec.window + 1, 0) if spec.window else 0
        end = -(-batch.kv_lens[index] // page_size)
        return int(cache.page_table[index, first_key // page_size : end].max(initial=0))

    return [
        replace(batch, index=index, page_id=highest_page(index))
        for index, queries in enumerate(batch.q_lens)
        if queries > 0
    ]
