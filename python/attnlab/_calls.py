"""Calls of users' code on the core's behalf."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from attnlab._arrays import FLOATS, Array, Host, require_shape, to_host
from attnlab._errors import CacheFull, DeviceFault, Unsupported
from attnlab._inputs import Watch

Outcome = tuple[Any, ...]
"""("ok", value), or a status that python/src/calls.cpp knows, the reason and perhaps a traceback."""


def _text_of(error: object) -> str:
    return str(error).encode(errors="backslashreplace").decode()


def _raised(error: Exception) -> Outcome:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if Path(frame.filename).parent != Path(__file__).parent]
    # The last line in the file of the user's function, and not one in a library that it called.
    own = [frame for frame in theirs if frame.filename == theirs[0].filename]
    place = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
    lines = ["Traceback (most recent call last):\n", *traceback.format_list(theirs[-20:])]
    reason = f"it raised {type(error).__name__}{place}: {_text_of(error)}"
    return "raised", reason, _text_of("".join(lines))


def attempt(
    call: Callable[[], Any],
    convert: Callable[[Any], Any] = lambda same: same,
    inputs: Watch | None = None,
) -> Outcome:
    """What `call` raises is a verdict on the case. What `convert` raises ends the whole check."""
    try:
        value = call()
    except CacheFull as error:
        return "refused", _text_of(error) or "it raised CacheFull"
    except Unsupported as error:
        return "unsupported", _text_of(error) or "it raised Unsupported"
    except DeviceFault as error:
        return "failed", _text_of(error).replace("\n", "; ")
    except MemoryError:
        return "unsupported", "out of memory"
    except Exception as error:  # noqa: BLE001
        return _raised(error)
    if inputs is not None and (name := inputs.changed()):
        return "failed", f"it changed its input {name}"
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
