"""Scores the suite by the share of randomly drawn wrong kernels that it catches."""

import argparse
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from declarations import Declaration
from facts import Request
from kernels import Mutant, draw

_BATCH_SECONDS = (0.15, 2.0, math.inf)
"""Each check first designs the suite, so a kernel gets few. These limits are cumulative."""


@dataclass(frozen=True)
class Case:
    name: str
    seconds: float
    requests: set[Request]


def survey(declaration: Declaration, level: str) -> list[Case]:
    """Runs the suite on the right kernel, to learn what each case asks. The cheapest come first."""
    right = declaration.kernel()
    requests: defaultdict[str | None, set[Request]] = defaultdict(set)
    running: str | None = None

    def progress(name: str, done: int, total: int) -> None:
        nonlocal running
        running = name

    def recording(*arguments: Any) -> np.ndarray:
        requests[running].update(declaration.requests(*arguments))
        return right(*arguments)

    report = declaration.check(recording, level=level, progress=progress, diagnose=False)
    assert report.ok, report
    cases = [Case(each["name"], each["seconds"], requests[each["name"]]) for each in report.results]
    return sorted(cases, key=lambda case: case.seconds)


def batches(cases: list[Case]) -> Iterator[list[str]]:
    ends = np.searchsorted(np.cumsum([case.seconds for case in cases]), _BATCH_SECONDS) + 1
    for begin, end in zip((0, *ends), ends, strict=False):
        if names := [case.name for case in cases[begin:end]]:
            yield names


def is_caught(mutant: Mutant, cases: list[Case], level: str) -> bool:
    """Runs only the cases in which the kernel can differ from the right one, which passed."""
    kernel = mutant.kernel
    errors: list[Exception] = []

    def guarded(*arguments: Any) -> np.ndarray:
        try:
            return kernel(*arguments)
        except Exception as error:
            errors.append(error)
            raise

    for names in batches([case for case in cases if any(map(mutant.can_err_on, case.requests))]):
        report = mutant.declaration.check(
            guarded, level=level, only=names, stop_at_failure=True, diagnose=False, progress=False
        )
        if errors:  # the suite calls that wrong, but it is the generator's bug and no catch
            raise RuntimeError(f"this kernel raised: {mutant}") from errors[0]
        if report.wrong > 0:
            return True
    return False


def print_table(
    title: str, label: Callable[[Mutant], object], scored: list[tuple[Mutant, bool]]
) -> None:
    rows = defaultdict(list)
    for mutant, caught in scored:
        rows[str(label(mutant))].append(caught)
    print(f"{title:<16}{'caught':>9}")
    for name, outcomes in sorted(rows.items()):
        fraction = f"{sum(outcomes)}/{len(outcomes)}"
        print(f"{name:<16}{fraction:>9}{sum(outcomes) / len(outcomes):>8.1%}")
    print()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500, help="how many kernels to draw")
    parser.add_argument("--seed", type=int, default=0, help="of the kernels, not of the suite")
    parser.add_argument("--level", default="standard", help="of the suite")
    parser.add_argument("--at-least", type=float, default=0.98, help="a lower share exits with 1")
    options = parser.parse_args()
    if options.count < 1:
        parser.error(f"--count must be at least 1, got {options.count}")

    surveys: dict[Declaration, list[Case]] = {}
    scored = []
    for index in range(options.count):
        mutant = draw(options.seed, index)
        if mutant.declaration not in surveys:
            surveys[mutant.declaration] = survey(mutant.declaration, options.level)
        scored.append((mutant, is_caught(mutant, surveys[mutant.declaration], options.level)))
        if not scored[-1][1]:
            print(f"survivor {mutant}", flush=True)
        if (index + 1) % 25 == 0:
            caught = sum(outcome for _, outcome in scored)
            print(f"so far {caught} of {index + 1}", file=sys.stderr)

    print_table("effect", lambda mutant: mutant.kind, scored)
    print_table("conditions", lambda mutant: len(mutant.conditions), scored)
    print_table("declaration", lambda mutant: mutant.declaration, scored)
    caught = sum(outcome for _, outcome in scored)
    print(f"caught {caught} of {options.count} ({caught / options.count:.1%})")
    return 0 if caught / options.count >= options.at_least else 1


if __name__ == "__main__":
    sys.exit(main())
