"""Runs attnlab's Python package on torch tensors that are on a GPU.

    python3 torch_checks.py [--device cpu]

Each check must pass right code, and find the fault that is planted in it.
"""

from __future__ import annotations

import argparse
import sys
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

BUNDLE = Path(__file__).parent
sys.path.insert(0, str(BUNDLE / "python"))

try:
    import torch  # first, since it may bring a newer libstdc++ than the system's
    from torch import Tensor
    from torch.nn.attention import SDPBackend, sdpa_kernel

    import attnlab
    from torch_attention import sdpa
except ImportError as error:
    version = "{}.{}".format(*sys.version_info)
    print(f"Python {version} cannot import what the checks need, as README.md explains: {error}")
    sys.exit(3)


def require(holds: object, otherwise: object) -> None:
    if not holds:
        raise AssertionError(otherwise)


def quick(device: str) -> dict[str, Any]:
    return {"framework": "torch", "device": device, "level": "quick", "only": "window"}


def tensors_come_back_on_their_device(device: str) -> None:
    torch.manual_seed(0)
    shapes = [(4, 5, 64), (2, 40, 64), (2, 40, 64)]
    q, k, v = (torch.randn(shape, device=device).bfloat16().transpose(0, 1) for shape in shapes)
    where = "gpu" if device == "cuda" else "emulator"
    out, lse = attnlab.attention(q, k, v, window=7, kernel="cuda", device=where)
    require(out.device == lse.device == q.device, f"the results are on {out.device}")
    attnlab.assert_close(out, q, k, v, window=7, lse=lse)


def a_function_is_checked(device: str) -> None:
    def too_wide(q: Tensor, k: Tensor, v: Tensor, spec: attnlab.Spec) -> Tensor:
        require(q.device.type == device, f"q is on {q.device}")
        return sdpa(q, k, v, replace(spec, window=spec.window and spec.window + 1))

    report = attnlab.check(sdpa, dtype=["f32", "bf16"], **quick(device))
    require(report.ok, report)
    report = attnlab.check(too_wide, stop_at_failure=True, **quick(device))
    require(not report.ok and "one key too wide" in str(report), report)


def a_paged_append_is_checked(device: str) -> None:
    def append(k: Tensor, v: Tensor, cache: attnlab.PagedCache) -> None:
        for new, pages in ((k, cache.k), (v, cache.v)):
            pages[cache.slots // cache.page_size, cache.slots % cache.page_size] = new

    def swapped(k: Tensor, v: Tensor, cache: attnlab.PagedCache) -> None:
        append(v, k, cache)

    report = attnlab.check_paged(append=append, dtype="bf16", **quick(device))
    require(report.ok, report)
    report = attnlab.check_paged(append=swapped, stop_at_failure=True, **quick(device))
    require("append did not put" in str(report), report)


def a_function_is_swept(device: str) -> None:
    rows = attnlab.sweep(sdpa, framework="torch", device=device, prompt=64, decode=2, repeats=3)
    for row in rows[:2]:
        require(row["status"] == "ok" and float(row["time_us"]) > 0, row)
        require(row["device"] == ("gpu" if device == "cuda" else "cpu"), row)


def work_that_is_only_queued_is_timed(device: str) -> None:
    size = 4096 if device == "cuda" else 256
    matrix = torch.randn(size, size, device=device)
    part = matrix[: size // 8]
    timing = attnlab.time_paired(lambda: part @ matrix, lambda: matrix @ matrix)
    require(timing.ratio > 2, timing)


CHECKS = [
    tensors_come_back_on_their_device,
    a_function_is_checked,
    a_paged_append_is_checked,
    a_function_is_swept,
    work_that_is_only_queued_is_timed,
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    device = parser.parse_args().device
    if device == "cuda" and not torch.cuda.is_available():
        parser.exit(3, "this PyTorch sees no GPU\n")
    if (BUNDLE / "lib").is_dir():  # the package in the bundle has no kernels of its own
        attnlab._core.set_installation(str(BUNDLE))

    failures = 0
    for check in CHECKS:
        try:
            with sdpa_kernel(SDPBackend.MATH):  # it is attnlab that is on trial, not PyTorch
                check(device)
            print(f"ok: {check.__name__}")
        except Exception:  # noqa: BLE001 the others still run
            traceback.print_exc()
            print(f"FAILED: {check.__name__}")
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
