"""Sets the float32 peak behind `pct_of_limit` beside NumPy's matrix product, and prints CSV.

Run it with a Python that has NumPy, such as build/venv/bin/python. Both sides take turns on the
same processors. A product that beats the peak shows it to be too low, and one far below it suggests
that it is too high.
"""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

PRODUCT = """
import numpy, timeit
a, b, c = numpy.ones((3, 2048, 2048), "f")
print(2 * 2048**3 / 1e9 / min(timeit.repeat(lambda: numpy.matmul(a, b, c), number=1, repeat=4)))
"""


def placements() -> dict[str, tuple[int, list[int]]]:
    """Threads, and the processors that they may use."""
    cores: dict[str, list[int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text(), []).append(cpu)
    first, *others = cores.values()
    found = {"one thread": (1, first[:1]), "two threads on one core": (2, first[:2])}
    return found | ({"two cores": (2, [first[0], others[0][0]])} if others else {})


def run_on(cpus: list[int], threads: int, *command: str | Path) -> str:
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cpus)), *command]
    settings = os.environ | {"OPENBLAS_NUM_THREADS": str(threads)}
    return subprocess.run(pinned, env=settings, check=True, text=True, capture_output=True).stdout


def peak(cpus: list[int], threads: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sweep.csv")
        point = ("--prompt", "256", "--decode", "0", "--dtype", "f32", "--threads", str(threads))
        run_on(cpus, threads, ROOT / "build/bin/attnlab", "sweep", *point, "-o", path)
        rows = csv.DictReader(path.read_text("utf-8").splitlines())
        row = next(each for each in rows if each["phase"] == "prefill")
        return 100 * float(row["gflops"]) / float(row["pct_of_limit"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["placement", "peak_gflops", "product_gflops", "share", "least", "most"])
    for name, (threads, cpus) in placements().items():
        pairs = [
            (peak(cpus, threads), float(run_on(cpus, threads, sys.executable, "-c", PRODUCT)))
            for _ in range(rounds)
        ]
        rates = [statistics.median(side) for side in zip(*pairs, strict=True)]
        shares = [product / limit for limit, product in pairs]
        figures = (*rates, statistics.median(shares), min(shares), max(shares))
        table.writerow([name, *(f"{figure:.3g}" for figure in figures)])


if __name__ == "__main__":
    main()
