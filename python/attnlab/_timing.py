import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from attnlab import _core
from attnlab._arrays import framework_named, synchronize
from attnlab._calls import require_callable
from attnlab._kernels import Append, Attend, Function, FunctionAdapter, PagedAdapter
from attnlab._options import to_integer, to_settings

_LEAST_SECONDS = 0.005  # of one timing, which repeats a shorter call


def sweep(
    fn: Function | None = None,
    *,
    attend: Attend | None = None,
    append: Append | None = None,
    scenario: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    framework: str = "numpy",
    seed: int = 0,
    **axes: Any,
) -> list[dict[str, str]]:
    """Verifies, then times, every point. Returns the rows of the CSV, which `output` also gets.

    It runs fn, as for check(); or attend and append, as for check_paged(); or else attnlab's own
    kernels. Axes are those of the command, each a value or a list.
    """
    adapter: FunctionAdapter | PagedAdapter | None = None
    if fn is not None and (attend is not None or append is not None):
        raise TypeError("give either fn, or attend= and append=")
    if fn is not None or attend is not None or append is not None:
        arrays = framework_named(framework, axes.pop("device", None))
        adapter = (
            PagedAdapter(attend, append, arrays) if fn is None else FunctionAdapter(fn, arrays)
        )
    paths = to_settings({"scenario": scenario, "output": output})
    return _core.sweep(
        adapter,
        paths.get("scenario"),
        to_settings(axes),
        paths.get("output"),
        to_integer("seed", seed),
    )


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
    synchronize()
    began = time.perf_counter()
    for _ in range(calls):
        function()
    synchronize()
    return (time.perf_counter() - began) / calls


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
