import contextlib
import logging
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from attnlab import _core
from attnlab._arrays import framework_named
from attnlab._calls import require_callable
from attnlab._clocks import time_by_the_clock
from attnlab._emulator import Emulation, emulation_for
from attnlab._kernels import FunctionAdapter, PagedAdapter
from attnlab._knobs import Knobs
from attnlab._options import to_integer, to_settings

_LEAST_SECONDS = 0.005  # of one timing, which repeats a shorter call


def sweep(
    fn: Callable[..., Any] | None = None,
    *,
    attend: Callable[..., Any] | None = None,
    append: Callable[..., object] | None = None,
    scenario: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    framework: str = "numpy",
    seed: int = 0,
    repeats: int | None = None,
    **axes: Any,
) -> list[dict[str, str]]:
    """Verifies, then times, every point. Returns the rows of the CSV, which `output` also gets.

    It runs fn, as for check(); or attend and append, as for check_paged(); or else attnlab's own
    kernels. Axes are those of the command, each a value or a list. Any other keyword that the
    function takes is an axis of your own. `repeats` fixes the number of timed rounds.
    """
    adapter: FunctionAdapter | PagedAdapter | None = None
    emulation: Emulation | None = None
    if fn is not None and (attend is not None or append is not None):
        raise TypeError("give either fn, or attend= and append=")
    if fn is not None or attend is not None or append is not None:
        device = axes.pop("device", None)
        emulation = emulation_for(device, axes.pop("arch", None)) if device == "emulator" else None
        arrays = framework_named(framework, None if emulation else device)
        adapter = (
            PagedAdapter(attend, append, arrays) if fn is None else FunctionAdapter(fn, arrays)
        )
        if emulation:
            emulation.begin_case(one_processor=False, turn=0)
            emulation.tuning.rehearses = False
            adapter.emulation, adapter.gpu_name = emulation, emulation.name
    knobs = Knobs(axes, [each for each in (fn, attend, append) if each is not None])
    if adapter is not None and knobs.names:
        if "tuning" in axes:
            raise TypeError(f"give either tuning= or axes of your own, such as {knobs.names[0]}=")
        adapter.knobs = knobs
        axes = {name: axes[name] for name in axes if name not in knobs.names}
        axes["tuning"] = knobs.tunings()
    paths = to_settings({"scenario": scenario, "output": output})
    with emulation or contextlib.nullcontext():
        rows, doubt = _core.sweep(
            adapter,
            paths.get("scenario"),
            to_settings(axes),
            knobs.names,
            paths.get("output"),
            to_integer("seed", seed),
            None if repeats is None else to_integer("repeats", repeats),
        )
    if doubt:
        logging.getLogger("attnlab").warning(doubt)
    return rows


@dataclass(frozen=True)
class Timing:
    verdict: str
    """One of "regressed", "improved", "within margin" and "inconclusive"."""
    ratio: float
    """The median of the candidate's time over the baseline's."""
    ratio_low: float
    """With ratio_high, its 95% interval."""
    ratio_high: float
    baseline_seconds: float
    candidate_seconds: float
    pairs: int


def _seconds_a_call(function: Callable[[], object], calls: int) -> float:
    def repeat() -> None:
        for _ in range(calls):
            function()

    return time_by_the_clock(repeat)[1] / calls


def _warmed_up(function: Callable[[], object]) -> Callable[[], float]:
    fastest = min(_seconds_a_call(function, 1) for _ in range(3))
    calls = math.ceil(_LEAST_SECONDS / fastest)
    return lambda: min(_seconds_a_call(function, calls) for _ in range(3))


def time_paired(
    baseline: Callable[[], object], candidate: Callable[[], object], *, margin: float = 0.05
) -> Timing:
    """Whether candidate() is slower than baseline() by more than a fraction `margin`.

    Both are warmed up, and then timed in pairs, in random order. A candidate within the margin is
    called "regressed" with a chance of 1% at most.
    """
    require_callable("baseline", baseline)
    require_callable("candidate", candidate)
    if not 0 <= margin < math.inf:
        raise ValueError(f"margin must be a fraction, 0 or more, got {margin}")
    old, new = _warmed_up(baseline), _warmed_up(candidate)

    def time_pair(baseline_first: bool) -> tuple[float, float]:
        return (old(), new()) if baseline_first else (new(), old())[::-1]

    return Timing(*_core.time_pairs(time_pair, margin))
