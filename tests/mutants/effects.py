"""What a wrong kernel does on its wrong path: one change to one stage of right attention."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np
import quantities as of
from conditions import KEY_TILES, QUERY_TILES, Condition, at_least, holds, not_multiple
from staged import Site, Stage, visible_keys

Change = Callable[[Any, Site], Any]


@dataclass(frozen=True)
class Effect:
    text: str
    stage: Stage
    change: Change
    needs: tuple[Condition, ...] = ()
    """Without these the change is idle, as a wrong window is without a window."""
    score_level: float = 0
    """What a witness must add to all scores for the change to show."""

    def __call__(self, stage: Stage, value: Any, site: Site) -> Any:
        return self.change(value, site) if stage == self.stage else value


_SEVERAL_QUERIES = at_least(of.QUERIES, 2)
_SEVERAL_HEADS = at_least(of.Q_HEADS, 2)
_SEVERAL_KV_HEADS = at_least(of.KV_HEADS, 2)
_SEVERAL_PAGES = at_least(of.PAGES, 2)
_GROUPED = at_least(of.GROUP, 2)
_WRAPPED = holds(of.LAPS)


def _options(text: str, changes: Callable[[Any], dict[str, Any]], *needs: Condition) -> Effect:
    return Effect(text, "spec", lambda spec, _: replace(spec, **changes(spec)), needs)


def _rounded(values: np.ndarray, bits: int) -> np.ndarray:
    """To `bits` significant bits."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.rint(fractions * 2**bits), exponents - bits)


def _span_of_keys(random: Random) -> tuple[str, Callable[[Site], np.ndarray], Condition]:
    """Some keys that a loop treats apart: their name, their mask, and when there are any."""
    tile = random.choice(KEY_TILES)
    spans: list[tuple[str, Callable[[Site], np.ndarray]]] = [
        ("the last key", lambda s: s.keys == len(s.keys) - 1),
        ("the first key", lambda s: s.keys == 0),
        (f"the last key of each tile of {tile}", lambda s: s.keys % tile == tile - 1),
        (
            f"the first key of each later tile of {tile}",
            lambda s: (s.keys % tile == 0) & (s.keys > 0),
        ),
        (f"the last tile of {tile}", lambda s: s.keys >= (len(s.keys) - 1) // tile * tile),
        (f"the second tile of {tile}", lambda s: s.keys // tile == 1),
    ]
    index = random.randrange(len(spans))
    return *spans[index], at_least(of.KEYS, 2 if index < 2 else tile + 1)


def _dims(random: Random, stage: Stage) -> Effect:
    name, width = stage.upper(), random.choice((1, 2, 4, 8))

    def without_tail(x: np.ndarray, _: Site) -> np.ndarray:
        return x * (np.arange(x.shape[-1]) < x.shape[-1] - width)

    def swapped(x: np.ndarray, _: Site) -> np.ndarray:
        order = np.arange(x.shape[-1])
        order[: 2 * width] ^= width
        return x[..., order]

    needs = (at_least(of.HEAD_DIM, 2 * width),)
    return random.choice(
        (
            Effect(f"the last {width} dims of {name} are not loaded", stage, without_tail, needs),
            Effect(f"the first two vectors of {width} in {name} swap", stage, swapped, needs),
        )
    )


def _tokens(random: Random, stage: Stage) -> Effect:
    span, chosen, need = _span_of_keys(random)
    back = random.choice((0, 1, 1, 16))

    def change(x: np.ndarray, site: Site) -> np.ndarray:
        keys, x = np.flatnonzero(chosen(site)), x.copy()
        x[keys] = x[(keys - back) % len(x)] if back else 0
        return x

    fate = f"comes from {back} back" if back else "is zero"
    return Effect(f"{stage.upper()} of {span} {fate}", stage, change, (need,))


def _q(random: Random) -> list[Effect]:
    tile = random.choice(QUERY_TILES)
    return [
        _dims(random, "q"),
        _dims(random, "q"),
        Effect(
            "each row reads the query before its own",
            "q",
            lambda q, _: q[np.maximum(np.arange(len(q)) - 1, 0)],
            (_SEVERAL_QUERIES,),
        ),
        Effect(
            f"every tile of {tile} rows reads the first tile's queries",
            "q",
            lambda q, _: q[np.arange(len(q)) % tile],
            (at_least(of.QUERIES, tile + 1),),
        ),
        Effect(
            "Q is read as [heads, tokens, dim]",
            "q",
            lambda q, _: q.reshape(q.shape[1], len(q), -1).swapaxes(0, 1),
            (_SEVERAL_QUERIES, _SEVERAL_HEADS),
        ),
    ]


def _k(random: Random) -> list[Effect]:
    return [_dims(random, "k"), _tokens(random, "k"), _tokens(random, "k")]


def _v(random: Random) -> list[Effect]:
    span, chosen, need = _span_of_keys(random)
    factor = random.choice((0.5, 0.75, 2.0))
    return [
        _dims(random, "v"),
        _tokens(random, "v"),
        _tokens(random, "v"),
        Effect(f"V is scaled by {factor}", "v", lambda v, _: v * factor),
        Effect(
            f"V of {span} is scaled by {factor}",
            "v",
            lambda v, s: np.where(chosen(s)[:, None, None], v * factor, v),
            (need,),
        ),
    ]


def _mask(random: Random) -> list[Effect]:
    tile, step = random.choice(KEY_TILES[:4]), random.choice((-1, 1))
    span, chosen, need = _span_of_keys(random)
    splits = random.choice((2, 4, 8))

    def mask(text: str, change: Change, *needs: Condition) -> Effect:
        return Effect(text, "mask", change, needs)

    def window_from(site: Site, first_keys: np.ndarray | int) -> np.ndarray:
        kept = (site.keys >= first_keys) | (site.keys < site.request.sink_tokens)
        return visible_keys(site, window=0) & kept

    def twice(visible: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return visible * (1 + keys).astype(np.float32)

    return [
        mask(
            "a row sees the next key",
            lambda m, s: m | (s.keys == s.positions + 1),
            _SEVERAL_QUERIES,
        ),
        mask("a row misses its own key", lambda m, s: m & (s.keys != s.positions)),
        mask(
            f"the diagonal tile of {tile} is not masked",
            lambda m, s: m | ((s.keys > s.positions) & (s.keys // tile == s.positions // tile)),
            _SEVERAL_QUERIES,
        ),
        mask(
            "the mask is aligned top-left",
            lambda _, s: visible_keys(replace(s, positions=s.positions - s.request.cached)),
            holds(of.CACHED),
        ),
        mask(f"{span} is skipped", lambda m, s: m & ~chosen(s), need),
        mask(f"{span} counts twice", lambda m, s: twice(m, chosen(s)), need),
        mask(
            f"{splits} splits leave out the remainder of the keys",
            lambda m, s: m & (s.keys < len(s.keys) // splits * splits),
            not_multiple(of.KEYS, splits),
        ),
        mask(
            f"the first two of {splits} splits share a key",
            lambda m, s: twice(m, s.keys == -(-len(s.keys) // splits)),
        ),
        mask(
            f"the window is off by {step:+}",
            lambda _, s: window_from(s, s.positions - s.request.window + 1 - step),
            _WRAPPED,
        ),
        mask(
            f"the window starts at a multiple of {tile}",
            lambda _, s: window_from(s, (s.positions - s.request.window + 1) // tile * tile),
            _WRAPPED,
        ),
        mask(
            "every row has the first row's window",
            lambda _, s: window_from(s, s.request.cached - s.request.window + 1),
            _WRAPPED,
            _SEVERAL_QUERIES,
        ),
        mask("the window is ignored", lambda _, s: visible_keys(s, window=0), _WRAPPED),
        mask(
            f"sink_tokens is off by {step:+}",
            lambda _, s: visible_keys(s, sink_tokens=s.request.sink_tokens + step),
            holds(of.SINK_TOKENS),
            _WRAPPED,
        ),
        mask(
            "the mask is always causal",
            lambda _, s: visible_keys(s, causal=True),
            holds(of.NON_CAUSAL),
            _SEVERAL_QUERIES,
        ),
    ]


def _head(random: Random) -> list[Effect]:
    tensor: Stage = random.choice(("k", "v"))
    name, need = random.choice((("alibi_slopes", of.ALIBI), ("sink_logits", of.SINK_LOGITS)))
    return [
        Effect(
            "head h reads KV head h % kv_heads",
            "heads",
            lambda heads, _: heads.reshape(heads.shape[::-1]).T,
            (_SEVERAL_KV_HEADS, _GROUPED),
        ),
        Effect(
            "groups begin one head late",
            "heads",
            lambda heads, _: np.roll(heads, -1),
            (_SEVERAL_KV_HEADS,),
        ),
        Effect(
            f"the last KV head reads its neighbour's {tensor.upper()}",
            tensor,
            lambda x, _: x[:, np.minimum(np.arange(x.shape[1]), x.shape[1] - 2)],
            (_SEVERAL_KV_HEADS,),
        ),
        Effect(
            "the last head of a group reads the first one's query",
            "q",
            lambda q, s: q[:, _first_for_last(q.shape[1], s.request.group)],
            (_GROUPED,),
        ),
        Effect(
            f"{name} is indexed by the KV head",
            "spec",
            lambda spec, s: replace(
                spec, **{name: getattr(spec, name)[np.arange(s.request.q_heads) // s.request.group]}
            ),
            (holds(need), _GROUPED),
        ),
    ]


def _first_for_last(q_heads: int, group: int) -> np.ndarray:
    heads = np.arange(q_heads)
    return np.where(heads % group == group - 1, heads - (group - 1), heads)


def _scale(random: Random) -> list[Effect]:
    factor = random.choice((math.log(2), 1 / math.log(2), 2**0.5, 2**-0.5, 0.9, 1.1))
    softcap, alibi, sinks = holds(of.SOFTCAP), holds(of.ALIBI), holds(of.SINK_LOGITS)
    count = random.choice((0, 2))
    return [
        _options(
            f"the scale is {factor:.2f} times the right one", lambda s: {"scale": s.scale * factor}
        ),
        Effect(
            "the scale is always the default",
            "spec",
            lambda spec, s: replace(spec, scale=s.request.head_dim**-0.5),
            (holds(of.CUSTOM_SCALE),),
        ),
        Effect(
            "the scale is that of head_dim padded to the next power of two",
            "products",
            lambda x, s: x * (s.request.head_dim / 2 ** s.request.head_dim.bit_length()) ** 0.5,
        ),
        _options("softcap is ignored", lambda _: {"softcap": None}, softcap),
        _options(
            "softcap comes before the scale", lambda s: {"softcap": s.softcap * s.scale}, softcap
        ),
        _options(
            "ALiBi comes before the scale",
            lambda s: {"alibi_slopes": s.alibi_slopes * np.float32(s.scale)},
            alibi,
        ),
        Effect(
            "ALiBi counts from the row, not its position",
            "distances",
            lambda _, s: np.abs(s.positions - s.request.cached - s.keys),
            (alibi, holds(of.CACHED)),
        ),
        Effect(f"the sink logit counts {count} times", "sink", lambda x, _: x * count, (sinks,)),
    ]


def _softmax(random: Random) -> list[Effect]:
    tile, fill = random.choice(KEY_TILES), random.choice((-1e3, -1e4, -5e4))
    span, chosen, need = _span_of_keys(random)

    def by_tile(x: np.ndarray, site: Site, reduction: np.ufunc) -> np.ndarray:
        return reduction.reduceat(x, site.keys[::tile], axis=-1)

    def over(weights: np.ndarray, tiles: np.ndarray, site: Site) -> np.ndarray:
        return weights / np.where(tiles > 0, tiles, 1)[..., site.keys // tile]

    def not_rescaled(weights: np.ndarray, site: Site) -> np.ndarray:
        running_maxima = np.maximum.accumulate(by_tile(weights, site, np.maximum), axis=-1)
        return over(weights, running_maxima, site)

    tiles = (at_least(of.KEYS, tile + 1),)
    return [
        Effect(
            f"the output is not rescaled between tiles of {tile}", "numerator", not_rescaled, tiles
        ),
        Effect(f"the sum is not rescaled between tiles of {tile}", "terms", not_rescaled, tiles),
        Effect(
            f"splits of {tile} keys merge with equal weights",
            "weights",
            lambda w, s: over(w, by_tile(w, s, np.add), s),
            tiles,
        ),
        Effect(f"the sum leaves out {span}", "terms", lambda w, s: w * ~chosen(s), (need,)),
        Effect(
            "no maximum is subtracted", "maximum", lambda m, _: np.zeros_like(m), score_level=100
        ),
        Effect(
            "the maximum starts at 0", "maximum", lambda m, _: np.maximum(m, 0), score_level=-130
        ),
        Effect(
            f"hidden keys score {fill:g}",
            "scores",
            lambda x, _: np.where(np.isneginf(x), np.float32(fill), x),
            score_level=1.1 * fill,
        ),
    ]


def _precision(random: Random) -> list[Effect]:
    tensor: Stage = random.choice(("q", "k", "v"))
    bits, limit, floor = (
        random.choice((3, 4, 8)),
        random.choice((10, 20, 50)),
        random.randint(6, 10),
    )

    def rounding(name: str, stage: Stage) -> Effect:
        return Effect(f"{name} rounded to {bits} bits", stage, lambda x, _: _rounded(x, bits))

    return [
        rounding(f"{tensor.upper()} is", tensor),
        rounding("scores are", "products"),
        Effect(
            f"scores are clamped to ±{limit}",
            "products",
            lambda x, _: x.clip(-limit, limit),
            score_level=limit,
        ),
        Effect(
            f"weights below 2^-{floor} become 0", "numerator", lambda w, _: w * (w >= 2**-floor)
        ),
        Effect(
            "the sum is kept in f16, key by key",
            "terms",
            lambda w, _: np.cumsum(w, -1, np.float16)[..., -1:].astype(np.float32),
        ),
        Effect(
            "ALiBi's positions are rounded to bf16",
            "distances",
            lambda _, s: np.abs(_rounded(s.positions, 8) - _rounded(s.keys, 8)),
            (holds(of.ALIBI), at_least(of.KEYS, 258)),
        ),
    ]


def _paging(random: Random) -> list[Effect]:
    tensor: Stage = random.choice(("k_pages", "v_pages"))
    name, entries = tensor[0].upper(), random.choice((2, 8, 32, 64))

    def stale_last_page(table: np.ndarray, site: Site) -> np.ndarray:
        last, table = (site.request.keys - 1) // site.request.page_size, table.copy()
        table[:, last] = table[:, last - 1]
        return table

    def transposed(pages: np.ndarray, _: Site) -> np.ndarray:
        return pages.swapaxes(1, 2).reshape(pages.shape)

    long_pages = at_least(of.PAGE_SIZE, 2)
    return [
        Effect("the last page is the one before it", "table", stale_last_page, (_SEVERAL_PAGES,)),
        Effect(
            "pages are taken to be consecutive",
            "table",
            lambda table, _: (table[:, :1] + np.arange(table.shape[1])) % (table.max() + 1),
            (_SEVERAL_PAGES,),
        ),
        Effect(
            f"only the first {entries} entries of the table are loaded",
            "table",
            lambda table, _: table[:, np.arange(table.shape[1]) % entries],
            (at_least(of.PAGES, entries + 1),),
        ),
        Effect(
            "a request reads its neighbour's pages",
            "table",
            lambda table, _: np.roll(table, 1, axis=0),
            (at_least(of.BATCH, 2),),
        ),
        Effect(
            "the last page is taken to be full",
            "length",
            lambda keys, s: keys + -keys % s.request.page_size,
            (holds(of.PAGE_TAIL),),
        ),
        Effect(
            f"pages of {name} are read transposed",
            tensor,
            transposed,
            (long_pages, _SEVERAL_KV_HEADS),
        ),
        Effect(
            f"offsets within a page of {name} are off by one",
            tensor,
            lambda pages, _: np.roll(pages, 1, axis=1),
            (long_pages,),
        ),
    ]


KINDS: dict[str, Callable[[Random], list[Effect]]] = {
    "q": _q,
    "k": _k,
    "v": _v,
    "mask": _mask,
    "head": _head,
    "scale": _scale,
    "softmax": _softmax,
    "precision": _precision,
    "paging": _paging,
}


def draw_kind(random: Random, paged: bool) -> str:
    """Masks have the most ways to go wrong, and so count twice."""
    common = [kind for kind in KINDS if kind != "paging"]
    return random.choice([*common, "mask", *(["paging"] * 3 if paged else [])])


def draw_effect(random: Random, kind: str) -> Effect:
    return random.choice(KINDS[kind](random))
