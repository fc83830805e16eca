"""Wrong paths through a latent cache, lists, extra keys, trees and spans, and when they are taken."""

from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np
import quantities as of
from conditions import KEY_TILES, Condition, Family, at_least, equals, holds, log_uniform
from effects import Effect
from facts import Request
from quantities import Quantity


def _term(name: str, **with_it: Any) -> Quantity:
    def steer(request: Request, value: int) -> Request:
        changes: dict[str, Any] = {name: type(getattr(request, name))(value)}
        return replace(request, **changes, **with_it)

    return Quantity(name, lambda request: getattr(request, name), steer)


def _with_lists(request: Request, **changes: Any) -> Request:
    return replace(request, slots=request.slots or 16, **changes)


def _with_own_lists(request: Request, _: int) -> Request:
    kv_heads = max(request.kv_heads, 2)
    return _with_lists(request, kv_heads=kv_heads, lists=kv_heads)


LATENT, SLOTS, EXTRA_KEYS = _term("latent"), _term("slots"), _term("extra_keys")
TREE, SPANS = _term("tree", causal=True, spans=False), _term("spans", causal=True, tree=False)
BLOCK = Quantity(
    "index_block", lambda r: r.index_block, lambda r, n: _with_lists(r, index_block=n), 1
)
LISTS = Quantity("lists", lambda r: r.lists, _with_own_lists, 1)

FAMILY: Family = (
    lambda r: at_least(SLOTS, log_uniform(r, 2, 2048)),
    lambda r: equals(SLOTS, 0),
    lambda r: at_least(BLOCK, r.choice((2, 16, 128))),
    lambda r: at_least(LISTS, 2),
    lambda r: holds(LATENT),
    lambda r: at_least(EXTRA_KEYS, log_uniform(r, 1, 2048)),
)
"""Conditions, beside those of conditions.py."""

_LISTED, _CAUSAL = at_least(SLOTS, 4), equals(of.NON_CAUSAL, 0)


def _edit(text: str, name: str, change: Callable[[Any], Any], *needs: Condition) -> Effect:
    return Effect(
        text, "spec", lambda spec, _: replace(spec, **{name: change(getattr(spec, name))}), needs
    )


def _picks(text: str, changes: Callable[[Any, Any], dict[str, Any]], *needs: Condition) -> Effect:
    return Effect(text, "picks", lambda picks, site: replace(picks, **changes(picks, site)), needs)


def _walks(random: Random, name: str, need: Condition) -> list[Effect]:
    tile = random.choice(KEY_TILES)

    def without(hides: Callable[[np.ndarray, np.ndarray], Any]) -> Callable[[Any], Any]:
        return lambda lists: np.where(hides(lists, np.arange(lists.shape[-1])), -1, lists)

    edits: list[tuple[str, Callable[[Any], Any]]] = [
        ("end at their first -1", without(lambda lists, _: np.cumsum(lists < 0, -1) > 0)),
        (f"are cut at {tile} entries", without(lambda _, slot: slot >= tile)),
        ("lose their last slot", without(lambda _, slot: slot == len(slot) - 1)),
        (
            f"lose the first slot of each later tile of {tile}",
            without(lambda _, s: (s % tile == 0) & (s > 0)),
        ),
        ("take entry 0 for padding", without(lambda lists, _: lists == 0)),
        ("take -1 for entry 0", lambda lists: np.maximum(lists, 0)),
        (
            "are taken to be sorted",
            without(lambda lists, _: lists < np.maximum.accumulate(lists, -1)),
        ),
        ("keep 8 bits of an entry", lambda lists: np.where(lists < 0, -1, lists % 256)),
        ("of the first query serve all", lambda lists: np.broadcast_to(lists[:1], lists.shape)),
    ]
    return [_edit(f"{name} {text}", name, change, need) for text, change in edits]


def _lists(random: Random) -> list[Effect]:
    return [
        *_walks(random, "indices", _LISTED),
        _edit(
            "every head takes the first list",
            "indices",
            lambda lists: lists[:, :1],
            at_least(LISTS, 2),
        ),
        _edit("an entry names one key", "index_block", lambda _: 1, at_least(BLOCK, 2)),
        _picks(
            "a listed key is read whatever the mask", lambda *_: {"lists_heed_mask": False}, _LISTED
        ),
    ]


def _extra(random: Random) -> list[Effect]:
    need = at_least(EXTRA_KEYS, 4)
    return [
        *_walks(random, "extra_indices", need),
        _edit(
            "extra values come from one key back", "extra_values", lambda v: np.roll(v, 1, 0), need
        ),
        _edit(
            "extra keys lack their last 8 dims",
            "extra_keys",
            lambda k: k * (np.arange(k.shape[-1]) < k.shape[-1] - 8),
            need,
        ),
    ]


def _latent(random: Random) -> list[Effect]:
    shift, need = random.choice((1, 8)), (holds(LATENT),)

    def without_rest(k: np.ndarray, site: Any) -> np.ndarray:
        return k * (np.arange(k.shape[-1]) < k.shape[-1] * 7 // 8)

    return [
        Effect(f"V starts {shift} channels late", "v", lambda v, _: np.roll(v, -shift, -1), need),
        Effect("the last eighth of K is not multiplied", "k", without_rest, need),
        Effect(
            "the scale is that of v_dim",
            "spec",
            lambda spec, _: replace(spec, scale=spec.v_dim**-0.5),
            need,
        ),
    ]


def _tree(random: Random) -> list[Effect]:
    needs = (holds(TREE), _CAUSAL, at_least(of.QUERIES, 3))
    most = random.choice((8, 32, 64))

    def by_row(_: Any, site: Any) -> dict[str, Any]:
        return {"positions": site.positions, "keys": site.keys}

    def near(picks: Any, site: Any) -> dict[str, Any]:
        return {"paths": picks.paths & (picks.positions - picks.positions.T <= 1)}

    return [
        _picks("a draft's position is its row", by_row, *needs),
        _picks("a draft key's position is its row", lambda _, site: {"keys": site.keys}, *needs),
        _picks("a draft sees no ancestor but its parent", near, *needs),
        _picks(
            f"a path has {most} bits",
            lambda p, _: {"paths": p.paths & (np.arange(len(p.paths)) < most)},
            *needs,
        ),
        _edit(
            "every root hangs from the first",
            "parents",
            lambda p: np.where(np.arange(len(p)) > 0, np.maximum(p, 0), -1),
            *needs,
        ),
    ]


def _spans(random: Random) -> list[Effect]:
    needs = (holds(SPANS), _CAUSAL, at_least(of.QUERIES, 2))
    tile = random.choice(KEY_TILES)

    def within_tile(spans: np.ndarray) -> np.ndarray:
        return np.stack([spans[:, 0], np.minimum(spans[:, 1], (spans[:, 0] // tile + 1) * tile)], 1)

    return [
        _edit("a span takes in its end", "spans", lambda spans: spans + np.array([0, 1]), *needs),
        _edit(
            "a span lacks its first token", "spans", lambda spans: spans + np.array([1, 0]), *needs
        ),
        _edit("only two spans count", "spans", lambda spans: spans[:2], *needs),
        _edit(f"a span ends with its tile of {tile}", "spans", within_tile, *needs),
        _picks("a span overrides the window", lambda *_: {"spans_heed_window": False}, *needs),
    ]


KINDS: dict[str, Callable[[Random], list[Effect]]] = {
    "lists": _lists,
    "extra_keys": _extra,
    "latent": _latent,
    "tree": _tree,
    "spans": _spans,
}
