"""How a tree, spans and lists change which keys count, for staged.py."""

from dataclasses import dataclass

import numpy as np

from attnlab import Spec


def _times_listed(lists: np.ndarray, heads: np.ndarray, keys: int, block: int) -> np.ndarray:
    """[kv_heads, group, rows, keys]"""
    entries = -(-keys // block)
    times = np.zeros((*lists.shape[:2], entries + 1), np.float32)
    np.add.at(times, (*np.indices(lists.shape)[:2], np.where(lists < entries, lists, -1)), 1)
    by_key = times[..., np.arange(keys) // block].swapaxes(0, 1)
    return by_key[None] if len(by_key) == 1 else by_key[heads * len(by_key) // heads.size]


@dataclass(frozen=True)
class Picks:
    spec: Spec
    positions: np.ndarray
    """[rows, 1], by depth in a tree."""
    keys: np.ndarray
    """[keys]: likewise."""
    paths: np.ndarray | None = None
    """[drafts, drafts]: whether the second is on the path of the first."""
    spans_heed_window: bool = True
    lists_heed_mask: bool = True

    @staticmethod
    def of(spec: Spec, positions: np.ndarray, keys: np.ndarray) -> "Picks":
        if spec.parents is None:
            return Picks(spec, positions, keys)
        paths = np.eye(len(positions), dtype=bool)
        for draft, parent in enumerate(spec.parents):
            if parent >= 0:
                paths[draft] |= paths[parent]
        places = spec.q_offset + paths.sum(1) - 1
        return Picks(spec, places[:, None], np.concatenate([keys[: spec.q_offset], places]), paths)

    def count(self, visible: np.ndarray, rows: slice, heads: np.ndarray) -> np.ndarray:
        """How often each key counts for these rows, the extra keys last."""
        spec, positions, counts = self.spec, self.positions[rows], visible
        for begin, end in () if spec.spans is None else spec.spans:
            inside = (
                (begin <= positions) & (positions < end) & (begin <= self.keys) & (self.keys < end)
            )
            counts = counts | inside & ((self.keys > positions) | (not self.spans_heed_window))
        if self.paths is not None:
            counts = counts & np.pad(
                self.paths[rows], ((0, 0), (spec.q_offset, 0)), constant_values=True
            )
        if spec.indices is not None:
            listed = _times_listed(spec.indices[rows], heads, len(self.keys), spec.index_block)
            counts = listed * counts if self.lists_heed_mask else listed
        if spec.extra_keys is None:
            return counts
        extra = _times_listed(spec.extra_indices[rows], heads, len(spec.extra_keys), 1)
        shape = (*heads.shape, len(positions))
        return np.concatenate(
            [np.broadcast_to(each, (*shape, each.shape[-1])) for each in (counts, extra)], -1
        )
