from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from attnlab._arrays import Array, Framework


@dataclass(frozen=True, kw_only=True, eq=False)
class Spec:
    """The options of one attention. Key j is visible to the query at p if every rule holds."""

    __module__ = "attnlab"

    causal: bool = True
    """j <= p, or both lie within the prefix."""
    prefix: int | None = None
    window: int | None = None
    """p - j < window, or j < sink_tokens. It counts the query's own token."""
    sink_tokens: int = 0
    lookahead: int | None = None
    """j - p <= lookahead."""
    local_block: int | None = None
    """j // local_block == p // local_block."""
    q_offset: int | Any = None
    """The first query's p. A check of one sequence always gives it."""
    scale: float | Any = None
    """A check always gives it."""
    softcap: float | None = None
    alibi_slopes: Array | None = None
    """float32 [q_heads]."""
    sink_logits: Array | None = None
    """float32 [q_heads]."""
    mask: Array | None = None
    """bool [q_len, 1 or q_heads, kv_len]; true is visible."""
    bias: Array | None = None
    """float32, likewise."""


@dataclass(frozen=True, kw_only=True, eq=False)
class CacheSpec(Spec):
    """What a cache under check_cache is made for."""

    __module__ = "attnlab"

    q_heads: int
    kv_heads: int
    head_dim: int
    v_dim: int
    dtype: str
    max_len: int
    """No request grows longer."""
    max_chunk: int
    """No step gives one request more tokens."""


def with_arrays(fields: Mapping[str, Any], framework: Framework) -> dict[str, Any]:
    """The core's fields, with each raw tensor as an array."""
    return {
        name: framework.array(value) if isinstance(value, tuple) else value
        for name, value in fields.items()
    }
