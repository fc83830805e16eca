import subprocess
from pathlib import Path

PROGRAMS = Path(__file__).parents[2] / "build/bin"


def test_a_pipe_gets_each_row_once():
    command = [PROGRAMS / "attnlab", "race-peers", "--peer", PROGRAMS / "peer-ggml", "--rounds=1"]
    command += ["--context=31", "--decode=1", "--batch=1,2", "--dtype=f32", "-o", "/dev/stdout"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert sum("peer_tuning" in line for line in lines) == 1
    assert sum(line.startswith("decode,") for line in lines) == 2
