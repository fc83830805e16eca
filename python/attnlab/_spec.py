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
    kv_dtype: str | None = None
    """The cache's dtype or format, if it is not q's. The keys and values are those that it stores."""
    k_scale: float = 1.0
    """A key is the stored value times this."""
    v_scale: float = 1.0
    latent: bool = False
    """V is the first v_dim channels of K."""
    v_dim: int | Any = None
    """A check gives it for a latent layer."""
    indices: Array | None = None
    """int32 [tokens, 1 or kv_heads or q_heads, slots]: j // index_block is on the list. -1 pads."""
    index_block: int = 1
    parents: Array | None = None
    """int32 [tokens]: each draft's parent among its sequence's queries, or -1. p counts its depth."""
    spans: Array | None = None
    """int32 [spans, 2], or [batch, spans, 2]: j and p lie in one begin ... end - 1, causal or not."""
    extra_keys: Array | None = None
    """[extra keys, kv_heads, head_dim]. Only their lists hide them. In pages they are cache.extra."""
    extra_values: Array | None = None
    extra_indices: Array | None = None
    """Like indices, with each entry an extra key."""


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
    made = {
        name: framework.array(value) if isinstance(value, tuple) else value
        for name, value in fields.items()
    }
    if "extra_keys" in made and "latent" in made:
        made["extra_values"] = made["extra_keys"][..., : made["v_dim"]]
    return made
