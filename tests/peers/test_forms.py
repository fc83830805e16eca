"""Every form of every peer against the oracle. The race would pass over a form that is wrong."""

import csv
import io
import subprocess
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parents[2] / "build/bin"

PREFILL = "--context 70 --prompt 75 --batch 2"
DECODE = "--context 150 --decode 2 --batch 3"
POINTS = {
    "prefill": PREFILL,
    "decode": DECODE,
    "window": f"{PREFILL} --decode 1 --window 23",
    "mixed": f"{PREFILL} --mixed 3",
    "f16": f"{DECODE} --dtype f16",
    "sinks": f"{PREFILL} --decode 1 --window 23 --sink-logits",
    "tree": "--context 70 --prompt 15 --tree 2 --batch 2",
    "tree under a window": "--context 70 --prompt 15 --tree 2 --window 20",
    "latent": f"{DECODE} --latent --kv-heads 1 --head-dim 96 --v-dim 64",
    "lists": f"{DECODE} --top-k 32",
    "q8_0": f"{DECODE} --dtype f16 --kv-dtype q8_0",
    "q4_0": f"{DECODE} --dtype f16 --kv-dtype q4_0",
}
QUANTISED = {"q8_0", "q4_0"}
REFUSED_BY_ALL = {"tree under a window"}
REFUSED = {
    ("ggml", "folded"): {"sinks"},
    ("ggml", "grouped"): set(),
    ("ggml", "products"): QUANTISED,
    ("onednn", "folded"): {"sinks", *QUANTISED},
    ("onnxruntime", "folded"): {"sinks", "latent", "lists", *QUANTISED},
    ("onnxruntime", "whole"): {"tree", "latent", "lists", *QUANTISED},
    ("openvino", "whole"): {"latent", "lists", *QUANTISED},
    ("pytorch", "folded"): QUANTISED,
    ("pytorch", "grouped"): QUANTISED,
    ("pytorch", "products"): {"sinks", *QUANTISED},
}


@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize(("peer", "form"), REFUSED)
def test_is_right_or_refuses(peer, form, point):
    words = POINTS[point].split()
    layer = {"--q-heads": "6", "--kv-heads": "2", "--head-dim": "64", "--dtype": "f32"}
    words += [f"{flag}={value}" for flag, value in layer.items() if flag not in words]
    command = [PROGRAMS / f"peer-{peer}", "sweep", *words, f"--tuning=form={form};block=32"]
    done = subprocess.run([*command, "--repeats=2"], capture_output=True, text=True, check=False)
    rows = [row for row in csv.DictReader(io.StringIO(done.stdout)) if row["phase"] != "append"]
    if (peer, point) == ("onednn", "f16") and "no fused attention" in rows[0]["reason"]:
        pytest.skip(rows[0]["reason"])
    expected = "skipped" if point in REFUSED[peer, form] | REFUSED_BY_ALL else "ok"
    causes = [row["reason"] for row in rows] or done.stderr
    assert {row["status"] for row in rows} == {expected}, causes
