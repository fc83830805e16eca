"""Keyword arguments as the texts that the command's flags take."""

import operator
import os
from collections.abc import Iterable, Mapping

from attnlab._arrays import dtype_name


def to_text(name: str, value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | range):
        return ",".join(to_text(name, each) for each in value)
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return dtype_name(value) if name.endswith("dtype") else str(value)


def to_settings(options: Mapping[str, object]) -> dict[str, str]:
    """None leaves an option at its default."""
    return {name: to_text(name, value) for name, value in options.items() if value is not None}


def to_integer(name: str, value: int) -> int:
    if not -(2**63) <= operator.index(value) < 2**63:
        raise ValueError(f"{name}: {value} overflows 64 bits")
    return operator.index(value)


def to_names(names: str | Iterable[str]) -> list[str]:
    return names.split(",") if isinstance(names, str) else [str(name) for name in names]
