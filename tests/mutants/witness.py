"""The search for an input that proves a kernel wrong. It knows nothing of the suite."""

from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
from conditions import Condition, log_uniform, rows_where
from declarations import Declaration
from effects import Effect
from facts import Request
from inputs import make_inputs, pages_of
from staged import Site, Stage

_MOST_HEADS = 128
_MOST_QUERIES = 2560
_MOST_SCORES = 5e7
_MOST_MULTIPLICATIONS = 2e9
_MOST_ELEMENTS = 4e7
_MOST_RESERVED_BYTES = 5 << 30
_TRIES = 40

_LEAST_ERROR = {"f32": 0.01, "f16": 0.1, "bf16": 0.1}
_SCORE_ROUNDOFF = {"f32": 2**-19, "f16": 2**-11, "bf16": 2**-8}
"""Relative. That of f32 allows for the sum over head_dim."""


@dataclass(frozen=True)
class Witness:
    """The arguments of make_inputs, which are smaller to keep than its results."""

    request: Request
    row: int
    seed: int

    def inputs(self, effect: Effect) -> tuple[Any, ...]:
        return make_inputs(self.request, effect, self.row, self.seed)


def _steered(
    random: Random, declaration: Declaration, conditions: tuple[Condition, ...], most_keys: int
) -> Request:
    """A small request, changed by each condition in turn until it may satisfy them all."""
    queries = random.choice((1, 2, 5, 20))
    request = Request(
        q_lens=(queries,),
        kv_lens=(queries + log_uniform(random, 1, most_keys),),
        kv_heads=random.choice((1, 1, 2)),
        group=random.choice((1, 1, 2)),
        head_dim=random.choice((16, 32)),
        dtype=random.choice(declaration.dtypes),
        window=log_uniform(random, 2, most_keys) if random.random() < 0.3 else 0,
        page_size=random.choice((4, 16)) if declaration.paged else 0,
    )
    for _ in range(3):
        for condition in random.sample(conditions, len(conditions)):
            request = condition.steer(request)
    return request


def _cost(request: Request) -> float:
    """As a share of the most that a witness may cost."""
    if not request.causal and (request.tree or request.spans):
        return np.inf
    if request.q_heads > _MOST_HEADS or request.queries > _MOST_QUERIES:
        return np.inf
    scores = request.q_heads * int(np.dot(request.q_lens, request.kv_lens))
    scores += request.q_heads * request.queries * (request.extra_keys + request.slots)
    vectors = sum(request.kv_lens) * request.kv_heads + sum(request.q_lens) * request.q_heads
    if request.page_size:
        pool = (request.page_id + int(pages_of(request).sum())) * request.page_stride
        if pool * (2 if request.dtype == "f16" else 4) > _MOST_RESERVED_BYTES:
            return np.inf
    return max(
        scores / _MOST_SCORES,
        scores * request.head_dim / _MOST_MULTIPLICATIONS,
        vectors * request.head_dim / _MOST_ELEMENTS,
    )


def proves(
    witness: Witness, declaration: Declaration, effect: Effect, conditions: tuple[Condition, ...]
) -> bool:
    """Whether the error is large against V, beyond what rounded scores could explain."""
    inputs, largest_score = witness.inputs(effect), 0.0

    def measure(stage: Stage, value: Any, _: Site) -> Any:
        nonlocal largest_score
        if stage == "products":
            largest_score = max(largest_score, value.max(), -value.min())
        return value

    right = declaration.kernel(measure)(*inputs)
    error = np.abs(declaration.kernel(effect, conditions)(*inputs) - right).max()
    dtype = witness.request.dtype
    allowed = _LEAST_ERROR[dtype] + 4 * _SCORE_ROUNDOFF[dtype] * largest_score
    return bool(np.isfinite(right).all() and not error <= allowed)


def find_witness(
    random: Random, declaration: Declaration, effect: Effect, conditions: tuple[Condition, ...]
) -> Witness | None:
    """Tries the cheapest shapes first, until the tries have cost twice the limit of one."""
    candidates = []
    for attempt in range(_TRIES):
        request = _steered(random, declaration, conditions, 8192 if attempt % 3 == 0 else 300)
        if _cost(request) <= 1 and (rows := rows_where(conditions, request)) is not None:
            row = int(random.choice(np.flatnonzero(rows.any(1)).tolist()[-8:]))
            candidates.append(Witness(request, row, random.getrandbits(32)))

    spent = 0.0
    for witness in sorted(candidates, key=lambda each: _cost(each.request)):
        spent += _cost(witness.request)
        if spent > 2:
            break
        if proves(witness, declaration, effect, conditions):
            return witness
    return None
