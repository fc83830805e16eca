"""Scores the suite by the share of randomly drawn wrong kernels that it catches."""

import argparse
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from declarations import DECLARATIONS, LATER_DECLARATIONS, Declaration
from facts import Request
from kernels import Mutant, declaration_of, draw


@dataclass(frozen=True)
class Case:
    name: str
    seconds: float
    requests: list[Request]


def survey(declaration: Declaration, level: str) -> list[Case]:
    """Runs the suite on the right kernel, to learn what each case asks. The cheapest come first."""
    right = declaration.kernel()
    requests: defaultdict[str | None, list[Request]] = defaultdict(list)
    running: str | None = None

    def progress(name: str, done: int, total: int) -> None:
        nonlocal running
        running = name

    def recording(*arguments: Any) -> np.ndarray:
        batch = declaration.requests(*arguments)
        # A sample of a huge batch can only lower the score.
        requests[running] += batch if len(batch) <= 2000 else batch[::-63]
        return right(*arguments)

    report = declaration.check(recording, level=level, progress=progress, diagnose=False)
    assert report.ok, report
    cases = [Case(each["name"], each["seconds"], requests[each["name"]]) for each in report.results]
    return sorted(cases, key=lambda case: case.seconds)


def batches(cases: Iterable[Case]) -> Iterator[list[str]]:
    """Each takes about four times as long as the last, so that most kernels fall to the first."""
    names: list[str] = []
    seconds, limit = 0.0, 0.02
    for case in cases:
        names.append(case.name)
        seconds += case.seconds
        if seconds >= limit:
            yield names
            names, limit = [], 4 * seconds
    if names:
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

    for names in batches(case for case in cases if any(map(mutant.can_err_on, case.requests))):
        report = mutant.declaration.check(
            guarded, level=level, only=names, stop_at_failure=True, diagnose=False, progress=False
        )
        if errors:  # the suite calls that wrong, but it is the generator's bug and no catch
            raise RuntimeError(f"this kernel raised: {mutant}") from errors[0]
        if report.wrong > 0:
            return True
    return False


@dataclass(frozen=True)
class Outcome:
    kind: str
    conditions: int
    declaration: str
    caught: bool


def score(declaration: Declaration, options: argparse.Namespace) -> list[Outcome]:
    """The kernels with this declaration. They share one suite, so it is designed once."""
    indices = [i for i in range(options.count) if declaration_of(i, options.later) == declaration]
    cases = survey(declaration, options.level) if indices else []
    outcomes = []
    for index in indices:
        mutant = draw(options.seed, index, options.later)
        caught = is_caught(mutant, cases, options.level)
        outcomes.append(Outcome(mutant.kind, len(mutant.conditions), str(declaration), caught))
        if not caught:
            print(f"survivor {mutant}", flush=True)
    return outcomes


def print_table(field: str, outcomes: list[Outcome]) -> None:
    rows = defaultdict(list)
    for outcome in outcomes:
        rows[str(getattr(outcome, field))].append(outcome.caught)
    print(f"\n{field:<16}{'caught':>9}")
    for name, caught in sorted(rows.items()):
        fraction = f"{sum(caught)}/{len(caught)}"
        print(f"{name:<16}{fraction:>9}{sum(caught) / len(caught):>8.1%}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500, help="how many kernels to draw")
    parser.add_argument("--seed", type=int, default=0, help="of the kernels, not of the suite")
    parser.add_argument("--level", default="standard", help="of the suite")
    parser.add_argument("--at-least", type=float, default=0.98, help="a lower share exits with 1")
    parser.add_argument("--later", action="store_true", help="faults in lists, trees and the like")
    options = parser.parse_args()
    if options.count < 1:
        parser.error(f"--count must be at least 1, got {options.count}")

    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        turns = LATER_DECLARATIONS if options.later else DECLARATIONS
        declarations = sorted(set(turns), key=lambda each: (not each.paged, str(each)))
        outcomes = list(chain(*pool.map(partial(score, options=options), declarations)))
    for field in ("kind", "conditions", "declaration"):
        print_table(field, outcomes)
    caught = sum(outcome.caught for outcome in outcomes)
    print(f"\ncaught {caught} of {options.count} ({caught / options.count:.1%})")
    return 0 if caught / options.count >= options.at_least else 1


if __name__ == "__main__":
    sys.exit(main())
