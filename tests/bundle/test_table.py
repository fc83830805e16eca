"""The bundle's table, from made-up rows."""

import csv
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "bundle/table.py"
POINT = {"dtype": "bf16", "q_heads": 32, "kv_heads": 8, "head_dim": 128, "v_dim": 128}
POINT |= {"latent": "false", "window": "none", "batch": 1, "chunk": 1024}
PREFILL = POINT | {"phase": "prefill", "context": 0, "prompt": 1024, "decode": 0}
DECODE = POINT | {"phase": "decode", "context": 4095, "prompt": 0, "decode": 1}


def row(point: dict, time_us: float, **cells: object) -> dict:
    """Its work is 40 GFLOP and 20 MB."""
    rates = {"time_us": time_us, "gflops": 4e7 / time_us, "gb_per_s": 2e4 / time_us}
    return point | rates | {"status": "ok", "reason": "", "variant": "", "hardware": "H"} | cells


def table(folder: Path, files: dict[str, list[dict]], torn: str = "") -> str:
    for name, rows in files.items():
        with (folder / f"card-{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
            file.write(torn)
    subprocess.run([sys.executable, "-B", SCRIPT, folder / "card"], check=True)
    return (folder / "card-table.md").read_text()


def test_all_five_stand_in_one_row(tmp_path: Path) -> None:
    peer = {"copy_gb_per_s": 2500}
    text = table(
        tmp_path,
        {
            "points": [row(PREFILL, 100, kernel="cuda"), row(DECODE, 10, kernel="cuda")],
            "hopper-points": [row(PREFILL, 80, kernel="cuda-hopper")],
            "pytorch": [
                row(PREFILL, 64, backend="cudnn", **peer),
                row(PREFILL, 125, backend="flash", **peer),
                row(DECODE, 20, backend="flash", **peer),
            ],
            "flex": [row(PREFILL, 200, backend="flex", **peer)],
        },
        torn="bf16,32",
    )
    assert "| 100.0 (400) | 80.0 (500) | 64.0 (625) | 125.0 (320) | 200.0 (200) | 0.80 |" in text
    assert "| 10.0 (80%) | not run | not run | 20.0 (40%) | not run | 2.00 |" in text
    assert "2500 GB/s, which is a copy" in text


def test_only_verified_times_on_a_gpu_are_shown(tmp_path: Path) -> None:
    text = table(
        tmp_path,
        {
            "points": [row(DECODE, 10, kernel="cuda", peak_gb_per_s=4000)],
            "hopper-points": [row(DECODE, 5, kernel="cuda-hopper", status="wrong", reason="NaN")],
            "pytorch": [row(DECODE, 20, backend="flash", hardware="cpu")],
        },
    )
    assert "| 10.0 (50%) | WRONG [1] | not run | not timed on a GPU | not run |  |" in text
    assert "1. NaN" in text and "since no copy was measured" in text


def test_without_rows_it_cannot_run(tmp_path: Path) -> None:
    command = [sys.executable, "-B", SCRIPT, tmp_path / "card"]
    assert subprocess.run(command, check=False).returncode == 3
