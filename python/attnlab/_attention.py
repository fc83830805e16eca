import warnings
from dataclasses import fields
from typing import Any

import numpy as np

from attnlab import _core
from attnlab._arrays import FLOATS, Array, Host, is_tensor, like, term_to_host, to_host
from attnlab._options import to_settings
from attnlab._spec import Spec

_LENGTHS = ("q_lens", "kv_lens", "q_offset", "extra_lens")


def _to_case(
    tensors: dict[str, Array], spec: Spec | None, options: dict[str, Any]
) -> tuple[dict[str, Host], dict[str, str], str | None]:
    """The core's arguments: arrays named as in a case file, settings, and a dtype to round to."""
    if spec is not None:
        if not isinstance(spec, Spec):
            raise TypeError(f"spec must be an attnlab.Spec, got {type(spec).__name__}")
        options = {field.name: getattr(spec, field.name) for field in fields(Spec)} | options
    tensors |= {name: options.pop(name, None) for name in ("extra_keys", "extra_values")}
    arrays = {
        name: to_host(name, array, (*FLOATS, "fp8", "fp8_e5m2"))
        for name, array in tensors.items()
        if array is not None or name in ("q", "k", "out")
    }
    devices = {name: str(tensors[name].device) for name in "qkv" if is_tensor(tensors[name])}
    if len(set(devices.values())) > 1:
        raise ValueError(f"q, k and v must be on one device, got {devices}")

    for name in (*_LENGTHS, *_core.head_terms):
        if (value := options.pop(name, None)) is not None:
            if not is_tensor(value):
                value = np.asarray(value, None if name in _LENGTHS else np.float32)
            arrays[name] = to_host(name, value[None] if value.ndim == 0 else value)
    for name in _core.query_terms:
        if (value := options.pop(name, None)) is not None:
            array, dtype = term_to_host(name, value)
            lacks_heads = array.ndim == 2 and name in _core.key_terms
            arrays[name] = (array[:, None] if lacks_heads else array), dtype
    settings = to_settings(options)
    return arrays, settings, settings.pop("dtype", None)


def _would_get_a_gradient(tensor: Array) -> bool:
    import torch

    return bool(tensor.requires_grad) and torch.is_grad_enabled()


def attention(
    q: Array,
    k: Array,
    v: Array | None = None,
    spec: Spec | None = None,
    *,
    kernel: str = "reference",
    **options: Any,
) -> tuple[Array, Array]:
    """`out` [tokens, q_heads, v_dim] and `lse` [tokens, q_heads], of q's framework and device.

    q is [tokens, q_heads, dim], and k and v are [keys, kv_heads, dim]. With latent=True and a v_dim,
    v may be left out. Options are the fields of Spec, over which they win; q_lens, kv_lens and
    extra_lens for sequences laid end to end; dtype, to round the inputs to; and the command's
    options for the kernel and the cache.

    The results of `reference` are float64.
    """
    case = _to_case({"q": q, "k": k, "v": v}, spec, options | {"kernel": kernel})
    if any(is_tensor(each) and _would_get_a_gradient(each) for each in (q, k, v)):
        warnings.warn("attnlab has no backward pass: its results carry no gradient", stacklevel=2)
    out, lse = _core.attention(*case)
    return like(q, out), like(q, lse)


def assert_close(
    out: Array,
    q: Array,
    k: Array,
    v: Array | None = None,
    spec: Spec | None = None,
    *,
    lse: Array | None = None,
    strict: bool = False,
    **options: Any,
) -> None:
    """Raises AssertionError, with a diagnosis, unless `out` is this attention but for rounding.

    The bound follows from the data and q's dtype, or from dtype=. Where it is too wide to tell right
    from wrong, this raises too. Options are as for attention(), and the declarations of check().
    """
    __tracebackhide__ = True
    tensors = {"q": q, "k": k, "v": v, "out": out} | ({} if lse is None else {"lse": lse})
    ok, report = _core.judge(*_to_case(tensors, spec, options), bool(strict))
    if not ok:
        raise AssertionError(report)
