"""A sweep's axes that belong to the user's function, such as BLOCK_M=[16, 64]."""

import difflib
import inspect
import itertools
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from attnlab import _core

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_FLAGS_OF_THE_COMMAND = ("resume", "shard", "verify", "strict", "plugin", "timeout", "fail_on")


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # compiled code
        return {}


def _takes(function: Callable[..., Any], name: str) -> bool:
    """**kwargs take any name, but for one that seems to be meant for attnlab."""
    parameters = _parameters(function)
    if name in parameters:
        return parameters[name].kind in _BY_NAME
    is_open = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    ours = [*_core.axis_names(), *_FLAGS_OF_THE_COMMAND]
    return is_open and not difflib.get_close_matches(name, ours, cutoff=0.85)


def _by_text(name: str, values: object) -> dict[str, object]:
    """The texts leave out what divides the axis `tuning`, which carries them."""
    values = values.tolist() if isinstance(values, np.ndarray) else values
    listed = list(values) if isinstance(values, list | tuple | range) else [values]
    if not listed:
        raise ValueError(f"{name} has no values")
    texts: dict[str, object] = {}
    for value in listed:
        text = re.sub(r"[,;=\s]+", " ", str(getattr(value, "__name__", value))).strip() or "empty"
        if repr(texts.setdefault(text, value)) != repr(value):
            raise ValueError(f"{name} has two values that are both written as '{text}'")
    return texts


class Knobs:
    def __init__(self, axes: Mapping[str, object], functions: Sequence[Callable[..., Any]]) -> None:
        """Picks those of `axes` that attnlab does not have, and one of the functions takes."""
        self._values = {
            name: _by_text(name, values)
            for name, values in axes.items()
            if name not in _core.axis_names() and any(_takes(each, name) for each in functions)
        }
        self.names = list(self._values)
        for name in sorted(axes.keys() & _core.axis_names()):
            if any(name in _parameters(each) for each in functions):
                logging.getLogger("attnlab").warning(
                    "%s is one of attnlab's axes, so your function's %s does not get it", name, name
                )

    def tunings(self) -> list[str]:
        """Every combination, as a value of the axis `tuning`."""
        pairs = ([f"{name}={text}" for text in texts] for name, texts in self._values.items())
        return [";".join(each) for each in itertools.product(*pairs)]

    def bind(self, function: Callable[..., Any], tuning: Mapping[str, str]) -> Callable[..., Any]:
        taken = [name for name in self.names if _takes(function, name)]
        return partial(function, **{name: self._values[name][tuning[name]] for name in taken})
