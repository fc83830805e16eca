"""The GPU bundle's scripts that need PyTorch, on a CPU."""

import csv
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
import torch

import attnlab

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "bundle"))
import pytorch_peers

Peers = Callable[..., tuple[int, list[str]]]


@pytest.fixture
def peers(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Peers:
    """Runs the script on two points, and gives its exit status and those of its rows."""
    points, output = tmp_path / "points.csv", tmp_path / "peers.csv"

    def run(*backends: str, **axes: object) -> tuple[int, list[str]]:
        layer = {"q_heads": 4, "kv_heads": 1, "head_dim": 32}
        attnlab.sweep(output=points, prompt=24, decode=1, repeats=1, **layer, **axes)
        flags = ["-o", str(output), "--device", "cpu", "--backends", *backends]
        monkeypatch.setattr(sys, "argv", ["pytorch_peers.py", str(points), str(points), *flags])
        status = pytorch_peers.main()
        return status, [row["status"] for row in csv.DictReader(output.open())]

    return run


def raising(message: str) -> Callable[..., None]:
    def call(*_: object) -> None:
        raise RuntimeError(message)

    return call


def test_a_refusal_is_a_skipped_row(peers: Peers) -> None:
    assert peers("cudnn", "flash") == (0, ["skipped", "ok", "skipped", "ok"])
    assert peers("flash", kv_dtype="fp8") == (3, ["skipped", "skipped"])


def test_a_latent_layer_is_modelled(peers: Peers, monkeypatch: pytest.MonkeyPatch) -> None:
    def plain(step: pytorch_peers.StepTensors) -> pytorch_peers.Call:
        assert step.v.shape[3] == 16 and step.kv_bytes() == step.k.nbytes
        return pytorch_peers.prepare_sdpa(pytorch_peers.SDPBackend.MATH, step)

    monkeypatch.setitem(pytorch_peers.BACKENDS, "flash", plain)
    assert peers("flash", latent=True, v_dim=16) == (0, ["ok", "ok"])


def test_a_fault_of_the_device_fails_the_run(peers: Peers, monkeypatch: pytest.MonkeyPatch) -> None:
    fault = raising("CUDA error: an illegal memory access was encountered")
    monkeypatch.setitem(pytorch_peers.BACKENDS, "cudnn", fault)
    assert peers("flash", "cudnn") == (1, ["ok", "fault"])


def test_a_fault_behind_another_error_is_found(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(torch.cuda, "synchronize", raising("misaligned address"))
    assert pytorch_peers.device_fault(ValueError("no choices"), "cuda") == "misaligned address"


def test_the_checks_on_tensors_pass(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "examples/python"), prepend=":")
    subprocess.run([sys.executable, ROOT / "bundle/torch_checks.py", "--device", "cpu"], check=True)
