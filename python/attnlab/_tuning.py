"""Triton's autotuner on a device that has no clock.

A real card may pick any configuration, so the aim is to run them all. Nothing is written to the
tuner's caches, which a real card would trust.
"""

from collections.abc import Callable
from typing import Any
from unittest import mock


def _run_once(call: Callable[[], object], quantiles: object) -> list[float]:
    call()
    return [0.0]


class Tuning:
    def __init__(self) -> None:
        self._turn: int | None = None
        self._tried: set[tuple[Any, ...]] = set()
        self._chosen: dict[str, str] = {}
        """In the current case, by kernel."""
        self.turns = 1
        """The most configurations that any of its kernels had."""
        self.rehearses = True
        """Whether a case's first turn has a trial run before it, as tuning on a card would."""

    def begin_case(self, turn: int) -> None:
        """From now on each call runs a single configuration, so that its results are judged."""
        self._turn, self.turns = turn, 1
        self._chosen.clear()
        self._tried.clear()

    def choices(self) -> str:
        return "; ".join(f"{kernel} with {config}" for kernel, config in self._chosen.items())

    def run(
        self,
        tuner: Any,
        original: Callable[..., Any],
        pinned: int | None,
        arguments: tuple[Any, ...],
        options: dict[str, Any],
    ) -> Any:
        """In place of Autotuner.run, which is `original`."""
        from triton.compiler.errors import CompileTimeAssertionFailure
        from triton.runtime.errors import OutOfResources

        if len(tuner.configs) == 1:
            return original(tuner, *arguments, **options)
        tuner.nargs = dict(zip(tuner.arg_names, arguments, strict=False))
        configs = list(tuner.prune_configs(options))
        turn = self._turn if pinned is None else pinned
        if len(configs) > 1 and turn is None:
            self._try(tuner, configs, arguments, options)
        elif len(configs) > 1 and self._turn == 0 and self.rehearses:
            self._try(tuner, [configs[(pinned or 0) % len(configs)]], arguments, options)
        if pinned is None and turn is not None:
            self.turns = max(self.turns, len(configs))
        first = (turn or 0) % len(configs)
        # The first that the card has room for is the one that runs.
        configs = configs[first:] + configs[:first]
        for config in configs:
            self._chosen[tuner.base_fn.__name__] = f"config={turn} ({config})"
            try:
                with mock.patch.object(tuner, "configs", [config]):
                    return original(tuner, *arguments, **options)
            except (OutOfResources, CompileTimeAssertionFailure):
                if config is configs[-1]:
                    raise

    def _try(
        self, tuner: Any, configs: list[Any], arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> None:
        """As Triton does, once for each key. Their faults show, and so does what a trial leaves."""
        named = tuner.nargs | options
        dtypes = [str(value.dtype) for value in named.values() if hasattr(value, "dtype")]
        key = (tuner, *(repr(named.get(name)) for name in tuner.keys), *dtypes)
        if key not in self._tried:
            with mock.patch.dict(vars(tuner), do_bench=_run_once):
                for config in configs:
                    tuner._bench(*arguments, config=config, **options)
            tuner.pre_hook(named | configs[0].all_kwargs(), reset_only=True)
            self._tried.add(key)
