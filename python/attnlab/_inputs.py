"""The arrays that a check hands to users' code: how they lie in memory, and that they stay so."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from attnlab._arrays import Array, Framework, Raw, is_tensor

_LARGE_BYTE = {"f16": 0x70, "bf16": 0x46, "f32": 0x46}
"""Repeated, it gives about 10,000."""
_MOST_COMPARED_ELEMENTS = 1 << 22


def _strides(views: str, shape: tuple[int, ...], margin: int) -> tuple[list[int], int]:
    """The strides and the offset, in elements, that core/run/executor.h describes."""
    tokens, heads, dim = shape
    if views == "transposed":
        return [dim, tokens * dim, 1], 0
    if views == "sliced":
        return [heads * dim + 2 * margin, dim, 1], margin
    return [heads * dim if tokens > 1 else margin, dim if heads > 1 else dim + margin, 1], 0


def to_view(raw: Raw, framework: Framework, views: str, margin: int) -> Array:
    """An array [tokens, heads, dim]. Give q, k and v each their own margin, a multiple of 8."""
    data, dtype, shape = raw
    if views == "dense" or data.size == 0:
        return framework.array(raw)
    strides, offset = _strides(views, tuple(shape), margin)
    size = data.size // int(np.prod(shape))
    elements = offset + sum((n - 1) * s for n, s in zip(shape, strides, strict=True)) + 1
    # Code that takes an odd stride for a real one must still read memory that exists.
    elements += shape[0] * shape[1] * margin + margin
    memory = np.full(elements * size, _LARGE_BYTE[dtype], np.uint8)
    view = np.ndarray(shape, f"u{size}", memory, offset * size, [size * s for s in strides])
    view[...] = data.view(f"u{size}").reshape(shape)
    return framework.strided(framework.array((memory, dtype, [elements])), shape, strides, offset)


def with_views(raws: Mapping[str, Raw | int], framework: Framework, views: str) -> list[Array]:
    """A latent v comes as its width, and becomes a view of k."""
    margins = {"q": 64, "k": 24, "v": 40}
    arrays: dict[str, Array] = {}
    for name, raw in raws.items():
        arrays[name] = (
            arrays["k"][..., :raw]
            if isinstance(raw, int)
            else to_view(raw, framework, views, margins[name])
        )
    return list(arrays.values())


def padded(raw: Raw, rows: int) -> Raw:
    """With more rows, which hold large values."""
    data, dtype, (tokens, *rest) = raw
    padding = np.full(rows * (data.size // tokens), _LARGE_BYTE[dtype], np.uint8)
    return np.concatenate([data, padding]), dtype, (tokens + rows, *rest)


def overwrite(array: Array) -> None:
    """As a caller does that uses its buffer again."""
    (array.detach() if is_tensor(array) else array)[...] = 1000


def _bits(array: Array) -> bytes:
    if not is_tensor(array):
        return array.tobytes()
    import torch

    return array.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes()


class Watch:
    """Remembers arrays, and those in the fields of dataclasses, to tell later if one has changed."""

    def __init__(self, **inputs: Any) -> None:
        arrays: dict[str, Any] = {}
        for name, value in inputs.items():
            if is_dataclass(value):
                arrays |= {f"{name}.{f.name}": getattr(value, f.name) for f in fields(value)}
            else:
                arrays[name] = value
        self._before = [
            (name, array, _bits(array))
            for name, array in arrays.items()
            if (is_tensor(array) or isinstance(array, np.ndarray))
            and 0 < np.prod(array.shape) <= _MOST_COMPARED_ELEMENTS
        ]

    def changed(self) -> str | None:
        return next((name for name, array, bits in self._before if _bits(array) != bits), None)
