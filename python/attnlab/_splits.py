"""Caches whose dim is split around the tokens, which the core's strides cannot express.

For the length of a call, the step's pages are reordered where they lie. That only permutes the
cache's elements, so whatever the call writes, in place or not, is there for the core to audit.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from attnlab._arrays import Array, Framework, NumpyFramework
from attnlab._errors import Unsupported
from attnlab._pages import PagedCache, StepBuffers

DENSE_PAGES = {"layout": ["hnd", "fused", "layered"], "token_pad": 0}
"""The settings under which a page has no gaps, and so can be reordered within its own memory."""


def to_splits(**given: object) -> dict[str, int]:
    """From k= and v=, either of which may be None."""
    splits = {}
    for side, split in given.items():
        if split is None:
            continue
        if not isinstance(split, int | np.integer) or isinstance(split, bool) or split < 1:
            raise ValueError(f"{side}_split must be an integer from 1, got {split!r}")
        splits[side] = int(split)
    return splits


@dataclass(frozen=True)
class _Orders:
    """Two views [pages, kv_heads, dim / split, page_size, split] of the same memory."""

    core: Array
    user: Array


def _orders(side: str, split: int, step: StepBuffers, flat: Array, framework: Framework) -> _Orders:
    (pages, tokens, heads, dim), (page, token, head, _), offset = getattr(step, f"{side}_view")
    if step.scale_views or "latent" in step.spec or step.extra is not None:
        raise Unsupported(
            f"{side}_split is not for a latent cache, extra keys or a format with scales"
        )
    if dim % split:
        raise Unsupported(f"{side}_split={split} does not divide dim {dim}")
    if (tokens - 1) * token + (heads - 1) * head + dim != tokens * heads * dim:
        raise Unsupported(f"{side}_split needs dense pages, with no gap between tokens or heads")
    shape = (pages, heads, dim // split, tokens, split)
    return _Orders(
        framework.strided(flat, shape, (page, head, split, token, 1), offset),
        framework.strided(flat, shape, (page, dim * tokens, tokens * split, split, 1), offset),
    )


class SplitPages:
    def __init__(
        self, splits: dict[str, int], step: StepBuffers, flat: Array, framework: Framework
    ) -> None:
        self._sides = {side: _orders(side, x, step, flat, framework) for side, x in splits.items()}
        # Only these: the rest may be gigabytes that were never touched.
        self._used = np.unique(NumpyFramework().array(step.page_table)) if splits else None

    def in_place_of(self, cache: PagedCache) -> PagedCache:
        return replace(cache, **{side: orders.user for side, orders in self._sides.items()})

    @contextlib.contextmanager
    def reordered(self) -> Iterator[None]:
        for orders in self._sides.values():
            orders.user[self._used] = orders.core[self._used]
        try:
            yield
        finally:
            for orders in self._sides.values():
                orders.core[self._used] = orders.user[self._used]
