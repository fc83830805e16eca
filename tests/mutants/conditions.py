"""When a wrong kernel takes its wrong path: the branches of real kernels, with drawn thresholds."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

import numpy as np
import quantities as of
from facts import Request
from quantities import Quantity

QUERY_TILES = (8, 16, 32, 64, 128)
KEY_TILES = (16, 32, 64, 128, 256, 512)
_GROUPS = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16)
_HEAD_DIMS = (32, 40, 64, 72, 80, 96, 112, 128, 160, 192, 256, 512, 576)
_PAGE_SIZES = (1, 8, 16, 32, 64, 128, 256)
_LARGEST_VALUE = 1 << 17


@dataclass(frozen=True)
class Condition:
    quantity: Quantity
    text: str
    test: Callable[[Any], Any]
    """On an integer, or on each element of an array."""

    def rows(self, request: Request) -> Any:
        """A truth value, or an array of them that broadcasts to [queries, q_heads]."""
        return self.test(self.quantity.read(request))

    def steer(self, request: Request) -> Request:
        """Moves the quantity up to the next value that passes, or else down."""
        if np.any(self.rows(request)):
            return request
        place = np.searchsorted(self._passing, np.max(self.quantity.read(request)))
        return self.quantity.steer(request, int(self._passing[min(place, len(self._passing) - 1)]))

    @cached_property
    def _passing(self) -> np.ndarray:
        values = np.arange(self.quantity.least, _LARGEST_VALUE, dtype=np.int32)
        return values[self.test(values)]


def rows_where(conditions: Iterable[Condition], request: Request) -> np.ndarray | None:
    """[queries, q_heads]: where all conditions hold. None if that is nowhere."""
    rows: Any = True
    for condition in conditions:
        rows = rows & condition.rows(request)
        if rows is False:
            return None
    rows = np.broadcast_to(rows, (request.queries, request.q_heads))
    return rows if rows.any() else None


def holds(quantity: Quantity) -> Condition:
    return Condition(quantity, quantity.name, lambda value: value > 0)


def at_least(quantity: Quantity, least: int) -> Condition:
    return Condition(quantity, f"{quantity.name} >= {least}", lambda value: value >= least)


def equals(quantity: Quantity, wanted: int) -> Condition:
    return Condition(quantity, f"{quantity.name} = {wanted}", lambda value: value == wanted)


def between(quantity: Quantity, least: int, most: int) -> Condition:
    text = f"{least} <= {quantity.name} <= {most}"
    return Condition(quantity, text, lambda value: (value >= least) & (value <= most))


def not_multiple(quantity: Quantity, tile: int) -> Condition:
    text = f"{quantity.name} is over {tile} and no multiple of it"
    return Condition(quantity, text, lambda value: (value > tile) & (value % tile != 0))


def not_power_of_two(quantity: Quantity) -> Condition:
    text = f"{quantity.name} is no power of two"
    return Condition(quantity, text, lambda value: value & (value - 1) != 0)


def log_uniform(random: Random, least: int, most: int) -> int:
    return round(math.exp(random.uniform(math.log(least), math.log(most))))


def _threshold(random: Random, quantity: Quantity, least: int, most: int) -> Condition:
    """Half of the thresholds lie just past a power of two, where a buffer or a grid runs out."""
    value = log_uniform(random, least, most)
    if random.random() < 0.5:
        value = max(2 ** (value.bit_length() - 1) + 1, least)
    return at_least(quantity, value)


def _bucket(random: Random, quantity: Quantity, least: int, most: int) -> Condition:
    """The values that a dispatcher rounds up to one power of two."""
    top = 2 ** (log_uniform(random, least, most) - 1).bit_length()
    return between(quantity, top // 2 + 1, top)


def _remainder(random: Random, quantity: Quantity, tiles: tuple[int, ...]) -> Condition:
    tile = random.choice(tiles)
    remainder = random.choice((0, 1, tile - 1, None))
    if remainder is None:
        return not_multiple(quantity, tile)
    text = f"{quantity.name} is {remainder} past a multiple of {tile}"
    return Condition(quantity, text, lambda value: (value >= tile) & (value % tile == remainder))


Family = tuple[Callable[[Random], Condition], ...]
"""Ways to test one aspect of a call. A draw picks a family, and then one of its ways."""

_FAMILIES: tuple[Family, ...] = (
    (
        lambda r: _threshold(r, of.QUERIES, 2, 2048),
        lambda r: _bucket(r, of.QUERIES, 2, 2048),
        lambda r: _remainder(r, of.QUERIES, QUERY_TILES),
        lambda r: _threshold(r, of.PACKED_ROWS, 8, 2048),
    ),
    (
        lambda r: _threshold(r, of.KEYS, 16, 65536),
        lambda r: _threshold(r, of.KEYS, 512, 65536),
        lambda r: _bucket(r, of.KEYS, 8, 65536),
        lambda r: _remainder(r, of.KEYS, KEY_TILES),
    ),
    (
        lambda r: equals(of.QUERIES, 1),
        lambda r: between(of.QUERIES, 2, r.choice((4, 8, 16))),
        lambda r: between(of.PACKED_ROWS, 1, r.choice((16, 32, 64))),
        lambda r: equals(of.CACHED, 0),
        lambda r: holds(of.CHUNK),
        lambda r: _threshold(r, of.CACHED, 16, 32768),
        lambda r: _remainder(r, of.CACHED, KEY_TILES),
    ),
    (
        lambda r: _threshold(r, of.Q_HEADS, 4, 128),
        lambda r: not_power_of_two(of.Q_HEADS),
        lambda r: _threshold(r, of.KV_HEADS, 2, 64),
        lambda r: equals(of.KV_HEADS, r.choice((1, 2, 4, 8))),
        lambda r: not_power_of_two(of.KV_HEADS),
    ),
    (
        lambda r: equals(of.GROUP, r.choice(_GROUPS)),
        lambda r: _threshold(r, of.GROUP, 2, 128),
        lambda r: not_power_of_two(of.GROUP),
    ),
    (
        lambda r: equals(of.HEAD_DIM, r.choice(_HEAD_DIMS)),
        lambda r: at_least(of.HEAD_DIM, r.choice(_HEAD_DIMS[2:])),
        lambda r: _bucket(r, of.HEAD_DIM, 32, 512),
        lambda r: not_multiple(of.HEAD_DIM, r.choice((16, 32, 64))),
    ),
    (
        lambda r: holds(of.WINDOW),
        lambda r: equals(of.WINDOW, 0),
        lambda r: _threshold(r, of.WINDOW, 16, 8192),
        lambda r: between(of.WINDOW, 1, r.choice(KEY_TILES)),
        lambda r: _remainder(r, of.WINDOW, KEY_TILES[:4]),
        lambda r: at_least(of.LAPS, r.choice((1, 1, 2, 4, 8))),
        lambda r: holds(of.LONG_CHUNK),
        lambda r: holds(of.WIDE_WINDOW),
    ),
    (
        lambda r: holds(of.SOFTCAP),
        lambda r: holds(of.ALIBI),
        lambda r: holds(of.SINK_LOGITS),
        lambda r: at_least(of.SINK_TOKENS, r.choice((1, 1, 4, 17))),
        lambda r: holds(of.NON_CAUSAL),
        lambda r: holds(of.CUSTOM_SCALE),
    ),
    (
        lambda r: _threshold(r, of.ROW, 1, 2047),
        lambda r: _remainder(r, of.ROW, QUERY_TILES),
        lambda r: holds(of.rows_of_partial_tile(r.choice(QUERY_TILES))),
        lambda r: _threshold(r, of.POSITION, 16, 65535),
        lambda r: _remainder(r, of.POSITION, KEY_TILES),
        lambda r: at_least(of.HEAD, log_uniform(r, 1, 127)),
        lambda r: at_least(of.HEAD_IN_GROUP, r.choice((1, 2, 4, 8, 16))),
        lambda r: holds(of.LAST_HEAD),
    ),
)

_PAGED_FAMILIES: tuple[Family, ...] = (
    (
        lambda r: _threshold(r, of.BATCH, 2, 384),
        lambda r: _bucket(r, of.BATCH, 1, 256),
        lambda r: not_power_of_two(of.BATCH),
        lambda r: at_least(of.INDEX, log_uniform(r, 1, 256)),
        lambda r: _threshold(r, of.BATCH_QUERIES, 16, 4096),
    ),
    (
        lambda r: holds(of.MIXED),
        lambda r: holds(of.UNIFORM),
        lambda r: holds(of.IDLE),
        lambda r: _threshold(r, of.LONGEST, 256, 65536),
        lambda r: _threshold(r, of.SHORTNESS, 2, 256),
    ),
    (
        lambda r: equals(of.PAGE_SIZE, r.choice(_PAGE_SIZES)),
        lambda r: _threshold(r, of.PAGE_SIZE, 8, 512),
        lambda r: not_power_of_two(of.PAGE_SIZE),
        lambda r: equals(of.PAGE_TAIL, r.choice((0, 1))),
        lambda r: _threshold(r, of.PAGES, 2, 4096),
    ),
    (
        lambda r: _threshold(r, of.PAGE_ID, 16, 65536),
        lambda r: at_least(of.PAGE_OFFSET, r.choice((16, 1024, 2048))),
        lambda r: holds(of.HEADS_FIRST),
        lambda r: holds(of.TOKEN_GAP),
        lambda r: holds(of.PAGE_GAP),
    ),
)


def draw_conditions(
    random: Random, count: int, dtypes: tuple[str, ...], paged: bool, *more: Family
) -> tuple[Condition, ...]:
    """Each from another family. Most paged kernels get one that only a paged kernel can have."""
    families = [*_FAMILIES, *more]
    if len(dtypes) > 1:
        families.append((lambda r: holds(of.dtype_is(r.choice(dtypes))),))
    if paged:
        families += _PAGED_FAMILIES
    chosen = [random.choice(_PAGED_FAMILIES)] if paged and random.random() < 0.6 else []
    chosen += random.sample([each for each in families if each not in chosen], count - len(chosen))
    return tuple(random.choice(family)(random) for family in chosen)
