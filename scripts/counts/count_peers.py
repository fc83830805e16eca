"""Counts our kernels and their peers, and rewrites results/counts.csv and the table in its page.

scripts/count-peers installs what this needs, and runs it.
"""

import csv
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from figures import Launch, Row, figures, main_launch, table
from flash_build import BUILD, CACHE, FLASH
from hot_loop import hot_loop
from machine_code import read_kernels, short_names, toolchain
from points import DIM, PAGE_SIZE, POINTS, Point

ROOT = BUILD.parent
OURS = ("cuda", "cuda-hopper")
PEERS = (*FLASH, "vLLM Triton")
PEERS_DEPEND_ON = (
    "emulator",
    ":!emulator/probe",
    "examples/engines",
    "scripts/counts",
    "scripts/count-peers",
    "tests/engines/requirements.txt",
    "tests/libraries/requirements.txt",
)
WAIVERS = {
    "FlashAttention-3": "mainloop_fwd_sm90_tma_gmma_ws.hpp:917,epilogue_fwd.hpp:319,pack_gqa.h:118"
}
"""docs/counts.md says what the emulator reports at each."""
LONGEST_NAME = 100
"""FlashAttention-3's kernels have names of thousands of characters."""


def run_logged(command: list[str | Path], folder: Path, waivers: str = "") -> list[Launch]:
    """A wrong result or a fault fails the command. No waiver is passed on from the caller."""
    log = folder / "launches.jsonl"
    clean = {name: text for name, text in os.environ.items() if "ATTNLAB_EMULATOR" not in name}
    settings = {
        "ATTNLAB_EMULATOR_ARCH": "90",
        "ATTNLAB_EMULATOR_LOG": str(log),
        "ATTNLAB_EMULATOR_ALLOW": waivers,
    }
    done = subprocess.run(
        command, env=clean | settings, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise SystemExit(f"{done.stdout}{done.stderr}{command} ended with status {done.returncode}")
    return [Launch(**json.loads(line)) for line in log.read_text().splitlines()]


def run_ours(kernel: str, point: Point, folder: Path) -> list[Launch]:
    axes = {
        "device": "emulator",
        "kernel": kernel,
        "q-heads": point.q_heads,
        "kv-heads": point.kv_heads,
        "head-dim": DIM,
        "dtype": "bf16",
        "page-size": PAGE_SIZE,
        "window": point.window or "none",
        "batch": point.batch,
        "context": point.keys - point.queries,
        "chunk": point.queries,
        "prompt" if point.queries > 1 else "decode": point.queries,
    }
    flags = [word for name, value in axes.items() for word in (f"--{name}", str(value))]
    output = folder / "sweep.csv"
    launches = run_logged(
        [BUILD / "bin/attnlab", "sweep", *flags, "--fail-on", "skipped", "-o", output], folder
    )
    # The sweep also fills the cache. Attend's launches are the last, and make up its row.
    rows = csv.DictReader(output.read_text().splitlines())
    (row,) = (each for each in rows if each["phase"] != "append")
    for first in reversed(range(len(launches))):
        if sum(each.instructions for each in launches[first:]) == int(row["instructions"]):
            return launches[first:]
    raise SystemExit(f"{kernel}: the last launches in the log are not those of the sweep's row")


def count(kernel: str, point_name: str) -> Row:
    print(f"attnlab: counting {kernel} on {point_name}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if kernel in OURS:
            code = BUILD / "lib/attnlab/cuda-gpu.so"
            launches = run_ours(kernel, POINTS[point_name], folder)
        else:
            code = folder / "code"
            runner = Path(__file__).with_name("run_peer.py")
            launches = run_logged(
                [sys.executable, runner, kernel, point_name, code], folder, WAIVERS.get(kernel, "")
            )
        (instance,) = short_names([main_launch(launches).kernel])
        (compiled,) = read_kernels(code, f"^{re.escape(instance)} sm_90a?$")
        if not (loop := hot_loop(compiled.instructions)):
            raise SystemExit(f"{instance} has no loop with matrix instructions")
        return {
            "point": point_name,
            "kernel": kernel,
            **figures(POINTS[point_name], launches, loop, compiled.registers),
            "toolchain": toolchain(code),
            "instance": instance[:LONGEST_NAME] + "..." * (len(instance) > LONGEST_NAME),
        }


def peers_key() -> str:
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *PEERS_DEPEND_ON]
    digest = hashlib.sha256(subprocess.check_output(["nvcc", "--version"]))
    for path in sorted(subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()):
        digest.update((ROOT / path).read_bytes() if (ROOT / path).exists() else b"")
    return digest.hexdigest()[:16]


def remembered(peer: str, point_name: str, key: str) -> Row:
    file = CACHE / f"rows-{key}" / f"{peer}, {point_name}.json"
    if not file.exists():
        row = count(peer, point_name)
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(row))
    return json.loads(file.read_text())


def main() -> None:
    rows, key = [], peers_key()
    for point_name in POINTS:
        rows += [count(kernel, point_name) for kernel in OURS]
        rows += [remembered(peer, point_name, key) for peer in PEERS]
    with (ROOT / "results/counts.csv").open("w", newline="") as output:
        writer = csv.DictWriter(output, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    page = ROOT / "docs/counts.md"
    page.write_text(re.sub(r"(?m)^\| point \| kernel .*\n(\|.*\n)*", table(rows), page.read_text()))
    print(table(rows), end="")


if __name__ == "__main__":
    main()
