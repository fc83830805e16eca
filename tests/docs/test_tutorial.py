"""Runs the commands in the tutorial's console blocks, in order."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]

# For each attnlab command: its exit statuses, and what both it and the page must print.
EXPECTED = [
    ({1}, ["wrong window-006", "the window is one key too wide", "plain: FAILED"]),
    ({0}, ["plain: ok (1 pass)"]),
    ({0}, ["not declared, so not checked", "plain: ok"]),
    ({0}, ["tied with", "8 rows: 8 ok, 0 wrong, 0 skipped"]),
    ({0}, []),
    # The gate's verdicts depend on times, so they are not asserted.
    ({0, 1}, ["against the baseline before.so", "all prefill and decode", "Timing gate:"]),
]


def commands_with_output(page):
    for block in re.findall(r"```console\n(.*?)```", page, re.DOTALL):
        for command, shown in re.findall(
            r"^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", block, re.MULTILINE
        ):
            yield command.replace("\n> ", "\n"), shown


def test_tutorial(tmp_path):
    for name in ("examples", "include"):
        (tmp_path / name).symlink_to(ROOT / name)
    folder = tmp_path / "build/tutorial"
    folder.mkdir(parents=True)

    expected = list(EXPECTED)
    for command, shown in commands_with_output((ROOT / "docs/tutorial.md").read_text("utf-8")):
        statuses, phrases = expected.pop(0) if command.startswith("attnlab") else ({0}, [])
        done = subprocess.run(
            command, shell=True, cwd=folder, capture_output=True, text=True, check=False
        )
        printed = done.stdout + done.stderr
        assert done.returncode in statuses, command + printed
        for phrase in phrases:
            assert phrase in shown and phrase in printed, command + printed
    assert expected == []
    assert (folder / "mine.c").read_text() == (ROOT / "examples/plugin/plain.c").read_text()
    assert "mine.csv" in (folder / "mine.html").read_text("utf-8")
