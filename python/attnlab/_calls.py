"""Calls of users' code on the core's behalf."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from attnlab._arrays import FLOATS, Array, Host, require_shape, to_host
from attnlab._errors import CacheFull, Unsupported

Outcome = tuple[str, Any]
"""("ok", value), or a status that python/src/calls.cpp knows and the reason."""


def attempt(call: Callable[[], Any], convert: Callable[[Any], Any] = lambda same: same) -> Outcome:
    """What `call` raises is a verdict on the case. What `convert` raises ends the whole check."""
    try:
        value = call()
    except CacheFull as error:
        return "refused", str(error) or "it raised CacheFull"
    except Unsupported as error:
        return "unsupported", str(error) or "it raised Unsupported"
    except Exception as error:  # noqa: BLE001
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        return "failed", f"it raised {type(error).__name__} at {place}: {error}"
    return "ok", convert(value)


def to_output(result: object, q: Array, v_dim: int) -> tuple[Host, Host | None]:
    """From `out` or `(out, lse)`."""
    out, lse = result if isinstance(result, tuple | list) and len(result) == 2 else (result, None)
    rows = q.shape[:2]

    def take(name: str, array: Array, shape: tuple[int, ...]) -> Host:
        host = to_host(f"the returned {name}", array, FLOATS)
        require_shape(f"for q of shape {list(q.shape)}, the returned {name}", array, shape)
        return host

    return take("out", out, (*rows, v_dim)), None if lse is None else take("lse", lse, rows)


def require_callable(name: str, function: object) -> None:
    if not callable(function):
        raise TypeError(f"{name} must be callable, got {type(function).__name__}")


def name_of(function: object) -> str:
    function = getattr(function, "func", function)  # a functools.partial
    return getattr(function, "__name__", type(function).__name__)
