"""record.py FOLDER: writes down what a release makes of the inputs there. See README.md."""

import json
import shutil
import sys
from pathlib import Path

from interface import command_facts, converse, python_facts, run, subcommands, sweep

POINT = {"q_heads": "2", "kv_heads": "1", "head_dim": "16", "prompt": "6", "threads": "1"}
REQUESTS = [
    {"op": "hello", "protocol": 1},
    {"op": "resolve", "axes": {"kernel": "", "device": "none"}},
    {"op": "plan", "axes": POINT},
    {"op": "verify", "axes": POINT, "seed": 7, "full": True},
    {"op": "measure", "axes": POINT | {"window": "3"}, "seed": 7, "full": False, "repeats": 2},
    {"op": "time", "axes": POINT, "seed": 7, "repeats": 3, "field_of_a_later_driver": [1]},
    {"op": "plan", "axes": POINT | {"window": "0"}},
    {"op": "operation_of_a_later_driver", "axes": POINT},
]


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))


def record_results(scenarios, results):
    sweep(scenarios, "-o", results / "sweep.csv")
    for shard in (1, 2):
        sweep(scenarios, "--shard", f"{shard}/2", "-o", results / f"shard-{shard}.csv")
    run("sweep", scenarios / "emulator.toml", "-o", results / "emulator.csv")
    replay = ("replay", scenarios / "trace.csv", scenarios / "replay.toml")
    run(*replay, "-o", results / "replay.csv")
    run(*replay, "--dry-run", "-o", results / "dry-run.csv")


def record_cases(cases, exported):
    run("check", "--export", exported, "--features", "all", "--max-len", 8, "--head-dim", 8,
        "--q-heads", 2, "--kv-heads", 1)  # fmt: skip
    # The whole suite is large, so only the smallest case of each group stays.
    groups = {}
    for case in sorted(exported.iterdir(), key=lambda path: (path.stat().st_size, path)):
        if groups.setdefault(case.name.split("-")[0], case) != case:
            case.unlink()
    for case in [*cases.glob("*.safetensors"), *groups.values()]:
        if ".out" not in case.suffixes:
            run("attend", case, "-o", case.with_suffix(".out.safetensors"))


def record(release):
    for folder in (release / "results", release / "exported"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    record_results(release / "scenarios", release / "results")
    record_cases(release / "cases", release / "exported")
    commands = [f"{name}: {', '.join(command_facts(name))}" for name in subcommands()]
    write_lines(release / "commands.txt", commands)
    (release / "models.txt").write_text(run("list", "models").stdout)
    (release / "scenarios.txt").write_text(run("list", "scenarios").stdout)
    write_lines(release / "python.txt", python_facts())
    exchanges = zip(REQUESTS, converse(REQUESTS), strict=True)
    write_lines(release / "worker.jsonl", map(json.dumps, exchanges))


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
