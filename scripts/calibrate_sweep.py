"""How far the standings of sweep and tune can be trusted on this machine.

    PYTHONPATH=build/python build/venv/bin/python scripts/calibrate_sweep.py [RUNS]

Each trial runs RUNS times (10) on the machine as it is, and then beside busy processes.
"""

import csv
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import attnlab

Rows = list[dict[str, str]]
PROGRAM = Path(__file__).parents[1] / "build/bin/attnlab"


def work_in_bursts() -> None:
    while True:
        end = time.monotonic() + random.uniform(0.02, 0.5)
        while time.monotonic() < end:
            pass
        time.sleep(random.uniform(0.02, 0.5))


@contextmanager
def busy_machine() -> Iterator[None]:
    """One process for each processor, busy half of the time."""
    others = [multiprocessing.Process(target=work_in_bursts) for _ in os.sched_getaffinity(0)]
    for process in others:
        process.start()
    try:
        yield
    finally:
        for process in others:
            process.kill()


def equal_points() -> Rows:
    """The chunk does not change a decode step."""
    return attnlab.sweep(context=2048, decode=2, batch=2, chunk=range(512, 518))


def true_gap(tenths: int) -> Rows:
    """The same call, 10 times against more."""

    def repeated(q: Any, k: Any, v: Any, spec: attnlab.Spec, calls: int) -> Any:
        return [attnlab.attention(q, k, v, spec, kernel="cpu") for _ in range(calls)][-1]

    layer: dict[str, Any] = {"q_heads": 8, "kv_heads": 2, "head_dim": 64, "dtype": "f32"}
    return attnlab.sweep(repeated, prompt=256, calls=[10, 10 + tenths], **layer)


def tune() -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "tune.csv"
        flags = ["--model", "mistral-7b", "--memory", "24GiB", "--prompt", "2048", "-o", str(path)]
        subprocess.run([PROGRAM, "tune", *flags], check=True, capture_output=True)
        return list(csv.DictReader(path.read_text().splitlines()))


def count_losers(runs: list[Rows]) -> str:
    losers = sum(any(row["standing"] == "slower" for row in rows) for rows in runs)
    return f"a loser in {losers}"


def count_found(runs: list[Rows]) -> str:
    found = sum([row["standing"] for row in rows[::2]] == ["best", "slower"] for rows in runs)
    return f"found in {found}"


def find_contradictions(runs: list[Rows]) -> str:
    rows = [row for each in runs for row in each]
    favoured = {
        row["chunk"] for row in rows if "best" in row["standing"] or row["recommended"] == "true"
    }
    slower = {row["chunk"] for row in rows if row["standing"] == "slower"}
    return f"favoured {sorted(favoured, key=int)}; slower in another {sorted(favoured & slower)}"


def report(name: str, trial: Callable[[], Rows], judge: Callable[[list[Rows]], str]) -> None:
    runs, longest = [], 0.0
    for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 10):
        began = time.monotonic()
        runs.append(trial())
        longest = max(longest, time.monotonic() - began)
    print(f"{name}, {len(runs)} runs of up to {longest:.0f} s: {judge(runs)}", flush=True)


def calibrate(state: str, tenths: int) -> None:
    with busy_machine() if state == "busy" else nullcontext():
        report(f"{state}: six equal points", equal_points, count_losers)
        report(f"{state}: a gap of {10 * tenths}%", lambda: true_gap(tenths), count_found)
        report(f"{state}: tune", tune, find_contradictions)


if __name__ == "__main__":
    calibrate("quiet", 1)
    calibrate("busy", 3)
