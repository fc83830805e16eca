"""One step on a paged cache, as users' kernels see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from attnlab._arrays import Array, Framework, NumpyFramework, Raw
from attnlab._errors import Unsupported

_MOST_COPIED_BYTES = 1 << 30
_STORAGE = ("kv_dtype", "k_scale", "v_scale")


@dataclass(frozen=True, kw_only=True, eq=False)
class PagedCache:
    """The cache and the batch of one step. Lengths count the keys that the step appends.

    Indices are int32, but for q_offsets and slots.
    """

    __module__ = "attnlab"

    k: Array
    """[pages, page_size, kv_heads, head_dim]: a view with any strides but in its last axis.

    Under check_paged's k_split, [pages, kv_heads, head_dim / k_split, page_size, k_split].
    In a format with scales, its last axis is a row's bytes.
    """
    v: Array
    """[pages, page_size, kv_heads, v_dim], with strides of its own. Likewise under v_split."""
    page_size: int
    kv_lens: Array
    """[batch]"""
    page_table: Array
    """[batch, most pages]. Padding, and pages that have left the window, name a poisoned page."""
    kv_indptr: Array
    """[batch + 1]: the same table in CSR form, with the next two."""
    kv_indices: Array
    last_page_lens: Array
    q_indptr: Array
    """[batch + 1]: each request's rows of q. There may be none."""
    q_offsets: Array
    """[batch]: the position of each request's first query."""
    append_indptr: Array
    """[batch + 1]: each request's rows of the new k and v, which become its last keys."""
    slots: Array
    """[new tokens]: page * page_size + offset. In a padded step, further rows follow with -1."""
    kv_dtype: str | None = None
    """As in Spec, like the next two, since append gets none."""
    k_scale: float = 1.0
    v_scale: float = 1.0
    k_scales: Array | None = None
    """[pages, page_size, kv_heads, groups], with any strides. They may lie within k's rows."""
    v_scales: Array | None = None
    k_biases: Array | None = None
    v_biases: Array | None = None
    index_slots: Array | None = None
    """spec.indices as page * page_size + offset, with -1 also for keys that their position hides.

    It is None unless index_block is 1.
    """
    extra: "PagedCache | None" = None
    """The extra keys. Its index_slots are those of spec.extra_indices."""


View = tuple[Sequence[int], Sequence[int], int]
"""Shape, strides and offset, in elements."""


@dataclass(frozen=True, kw_only=True)
class Pages:
    """From python/src/python_kernel.cpp."""

    memory: Raw
    """All of the cache, in place."""
    k_view: View
    v_view: View
    scale_views: dict[str, tuple[str, View]]
    """With their dtypes, by their names in PagedCache."""
    page_table: Raw
    requests: list[list[int]]
    """q_len, q_offset, kv_len and append_len."""
    spec: dict[str, Any]
    index_slots: Raw | None = None

    @property
    def page_size(self) -> int:
        return self.k_view[0][1]

    def places(self, request: int, begin: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        """The page and the offset of each of these keys."""
        entries, offsets = np.divmod(np.arange(begin, end), self.page_size)
        return NumpyFramework().array(self.page_table)[request, entries].astype(np.int64), offsets

    def flat_memory(self, framework: Framework) -> Array:
        data, dtype, _ = self.memory
        if not framework.shares_memory(dtype) and data.size > _MOST_COPIED_BYTES:
            raise Unsupported("a cache over 1 GiB is not copied to a GPU, nor widened from bf16")
        return framework.array(self.memory)

    def paged_cache(self, flat: Array, framework: Framework, padding: int = 0) -> PagedCache:
        def indices(values: Any, dtype: str = "int32") -> Array:
            array = np.array(values, dtype)
            return framework.array((array.reshape(-1).view(np.uint8), dtype, array.shape))

        def indptr(counts: np.ndarray) -> Array:
            return indices(np.concatenate([[0], np.cumsum(counts)]))

        table = NumpyFramework().array(self.page_table)
        q_lens, q_offsets, kv_lens, append_lens = np.array(self.requests).T
        pages = -(-kv_lens // self.page_size)
        owners = np.repeat(np.arange(len(kv_lens)), append_lens)
        positions = np.arange(len(owners)) + (kv_lens - np.cumsum(append_lens))[owners]
        entries, offsets = np.divmod(positions, self.page_size)
        slots = table[owners, entries].astype(np.int64) * self.page_size + offsets
        return PagedCache(
            k=framework.strided(flat, *self.k_view),
            v=framework.strided(flat, *self.v_view),
            page_size=self.page_size,
            kv_lens=indices(kv_lens),
            page_table=indices(table),
            kv_indptr=indptr(pages),
            kv_indices=indices(table[np.arange(table.shape[1]) < pages[:, None]]),
            last_page_lens=indices(kv_lens - np.maximum(pages - 1, 0) * self.page_size),
            q_indptr=indptr(q_lens),
            q_offsets=indices(q_offsets, "int64"),
            append_indptr=indptr(append_lens),
            slots=indices(np.concatenate([slots, np.full(padding, -1)]), "int64"),
            index_slots=None if self.index_slots is None else framework.array(self.index_slots),
            **{name: self.spec[name] for name in _STORAGE if name in self.spec},
            **{
                name: framework.strided(framework.reinterpreted(flat, dtype), *view)
                for name, (dtype, view) in self.scale_views.items()
            },
        )


@dataclass(frozen=True, kw_only=True)
class StepBuffers(Pages):
    q: Raw
    k: Raw
    v: Raw | int
    """A latent one is its width."""
    extra: dict[str, Any] | None = None
    """The fields of Pages."""

    @property
    def v_dim(self) -> int:
        return self.v if isinstance(self.v, int) else self.v[2][-1]

    def extra_cache(self, framework: Framework) -> PagedCache | None:
        if self.extra is None:
            return None
        pages = Pages(**self.extra)
        return pages.paged_cache(pages.flat_memory(framework), framework)
