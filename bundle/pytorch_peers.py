"""Checks, then times, PyTorch's attention back ends on the points of an attnlab sweep.

    python3 pytorch_peers.py POINTS.csv... -o PEERS.csv [--device cpu] [--backends flash flex]

Each back end runs with its default tuning, on an easy case: a dense cache already cut to the
window, a decode's head group folded into the query axis, and masks built and kernels compiled
before the clock starts.
Exit status: 1 for a wrong result or a fault of the device, 3 if every point was refused.
"""

from __future__ import annotations

import argparse
import csv
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from sweep_rows import LATER_POINT_COLUMNS, POINT_COLUMNS, Row, point_of, read_rows
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
RESULT_COLUMNS = [
    "backend",
    "variant",
    "hardware",
    "toolchain",
    "status",
    "reason",
    "time_us",
    "gflops",
    "gb_per_s",
    "attnlab_time_us",
    *LATER_POINT_COLUMNS,
    "copy_gb_per_s",
]
OTHER_OPTIONS = ["sink_tokens", "local_block", "lookahead", "prefix", "softcap"]
OTHER_OPTIONS += ["alibi", "sink_logits", "top_k", "extra_ratio", "tree", "span"]
REPEATS = 15
# How PyTorch, Triton and cuDNN report an error of the device, as opposed to a refusal.
DEVICE_FAULT = re.compile(
    r"CUDA (driver )?error(?!: out of memory)|Triton Error \[CUDA\]|_STATUS_EXECUTION_FAILED"
)


@dataclass(frozen=True)
class StepTensors:
    """One causal attention call. Tensors are [batch, heads, tokens, dim]."""

    q: Tensor
    k: Tensor
    v: Tensor
    window: int

    @property
    def q_len(self) -> int:
        return int(self.q.shape[2])

    @property
    def kv_len(self) -> int:
        return int(self.k.shape[2])

    def sees(self, query: Tensor, key: Tensor) -> Tensor:
        distance = query + (self.kv_len - self.q_len) - key
        return (distance >= 0) & (distance < self.window)

    def mask(self, queries: Tensor) -> Tensor:
        return self.sees(queries[:, None], torch.arange(self.kv_len, device=self.q.device))

    def flops(self) -> int:
        positions = range(self.kv_len - self.q_len, self.kv_len)
        pairs = sum(min(position + 1, self.window) for position in positions)
        return (
            2 * pairs * int(self.q.shape[0] * self.q.shape[1] * (self.k.shape[3] + self.v.shape[3]))
        )

    def kv_bytes(self) -> int:
        is_latent = self.v.data_ptr() == self.k.data_ptr()
        return int(self.k.nbytes + (0 if is_latent else self.v.nbytes))


@dataclass(frozen=True)
class Call:
    variant: str
    run: Callable[[], Tensor]


def make_step(point: Row, device: str) -> StepTensors:
    for option in OTHER_OPTIONS:
        if point.get(option, "none") not in ("none", "0", "false", ""):
            raise NotImplementedError(f"this script does not model {option}")
    if point.get("kv_dtype", point["dtype"]) != point["dtype"] or point.get("causal") == "false":
        raise NotImplementedError("this script models only causal steps on a cache in q's dtype")
    context, prompt, decode = (int(point[name]) for name in ("context", "prompt", "decode"))
    prefill = point["phase"] == "prefill"
    if prompt > int(point["chunk"]) if prefill else decode > 1:
        raise NotImplementedError("this script times phases of one step only")
    q_len, kv_len = (prompt, context + prompt) if prefill else (1, context + prompt + 1)
    window = kv_len if point["window"] == "none" else int(point["window"])
    kv_len = min(kv_len, window + q_len - 1)

    head_dim = int(point["head_dim"])
    v_dim = int(point.get("v_dim") or head_dim)

    def normal(heads: str, tokens: int, dim: int) -> Tensor:
        shape = (int(point["batch"]), int(point[heads]), tokens, dim)
        return torch.randn(shape, dtype=DTYPES[point["dtype"]], device=device)

    torch.manual_seed(0)
    q, k = normal("q_heads", q_len, head_dim), normal("kv_heads", kv_len, head_dim)
    v = k[..., :v_dim] if point.get("latent") == "true" else normal("kv_heads", kv_len, v_dim)
    return StepTensors(q, k, v, window)


def prepare_sdpa(backend: SDPBackend, step: StepTensors) -> Call:
    q, mask, causal = step.q, None, False
    if step.q_len == 1:
        variant, q = "folded", q.reshape(*step.k.shape[:2], -1, q.shape[3])
    elif step.q_len == step.kv_len <= step.window:
        variant, causal = "causal", True
    else:
        variant, mask = "dense mask", step.mask(torch.arange(step.q_len, device=q.device))
        mask = torch.where(mask, 0.0, -torch.inf).to(q.dtype)

    def run() -> Tensor:
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(
                q, step.k, step.v, mask, is_causal=causal, enable_gqa=True
            )

    return Call(variant, run)


def prepare_flash(step: StepTensors) -> Call:
    if step.q.is_cpu:
        return prepare_sdpa(SDPBackend.FLASH_ATTENTION, step)
    if step.k.shape != step.v.shape:  # the operator below is spared PyTorch's usual checks
        raise NotImplementedError("flash needs keys and values of one dim")
    # On a GPU this back end takes no mask, and only the operator beneath it takes a window.
    q, k, v = (tensor.transpose(1, 2) for tensor in (step.q, step.k, step.v))
    window = (
        {"window_size_left": step.window - 1, "window_size_right": 0}
        if step.window < step.kv_len
        else {}
    )
    forward = partial(
        torch.ops.aten._flash_attention_forward,
        q,
        k,
        v,
        None,
        None,
        step.q_len,
        step.kv_len,
        dropout_p=0.0,
        is_causal=step.q_len > 1,
        return_debug_mask=False,
        **window,
    )
    return Call("window" if window else "causal", lambda: forward()[0].transpose(1, 2))


def prepare_flex(step: StepTensors) -> Call:
    # Imported here, so that a PyTorch without it still runs the other back ends.
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    torch.compiler.reset()  # past a few shapes it would stop compiling, and silently run slowly
    blocks = None
    if step.q_len > 1:
        blocks = create_block_mask(
            lambda _batch, _head, query, key: step.sees(query, key),
            None,
            None,
            step.q_len,
            step.kv_len,
            device=step.q.device.type,
        )
    compiled: Callable[..., Tensor] = torch.compile(flex_attention, dynamic=False, fullgraph=True)
    run = partial(compiled, step.q, step.k, step.v, block_mask=blocks, enable_gqa=True)
    return Call("unmasked" if blocks is None else "block mask", run)


BACKENDS: dict[str, Callable[[StepTensors], Call]] = {
    "flash": prepare_flash,
    "cudnn": partial(prepare_sdpa, SDPBackend.CUDNN_ATTENTION),
    "flex": prepare_flex,
}


def is_right(step: StepTensors, out: Tensor) -> bool:
    """Whether a few rows of the last request are within 2% of float64's, by norm.

    That shows a call which computes something else; `attnlab check` is the strict judge.
    """
    queries = torch.tensor([0, step.q_len // 2, step.q_len - 1], device=out.device)
    q, k, v = step.q[-1:, :, queries].double(), step.k[-1:].double(), step.v[-1:].double()
    expected = scaled_dot_product_attention(q, k, v, step.mask(queries), enable_gqa=True)
    error = out.reshape(*step.q.shape[:3], -1)[-1:, :, queries] - expected
    return bool((error.norm(dim=-1) <= 0.02 * expected.norm(dim=-1)).all())


def cpu_seconds(call: Call) -> float:
    start = time.perf_counter()
    call.run()
    return time.perf_counter() - start


def gpu_seconds(call: Call, cold: bool) -> float:
    """Timed as attnlab does: with the host's launch calls hidden, and a decode's cache out of L2."""
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    if cold:
        torch.empty(2**27, device="cuda").sum()
    torch.cuda._sleep(2_000_000)
    start.record()
    call.run()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) * 1e-3


def copy_gb_per_s() -> float:
    """Counting the bytes read and those written."""
    source = torch.zeros(2**30, dtype=torch.uint8, device="cuda")
    copy = Call("copy", partial(torch.empty_like(source).copy_, source))
    return 2 * 2**30 / min(gpu_seconds(copy, cold=False) for _ in range(REPEATS)) / 1e9


def measure(backend: str, point: Row, device: str) -> Row:
    step = make_step(point, device)
    call = BACKENDS[backend](step)
    if not is_right(step, call.run()):
        return {"variant": call.variant, "status": "wrong", "reason": "more than 2% from float64"}
    seconds = statistics.median(
        cpu_seconds(call) if device == "cpu" else gpu_seconds(call, cold=step.q_len == 1)
        for _ in range(REPEATS)
    )
    return {
        "variant": call.variant,
        "status": "ok",
        "time_us": f"{seconds * 1e6:.2f}",
        "gflops": f"{step.flops() / seconds / 1e9:.2f}",
        "gb_per_s": f"{step.kv_bytes() / seconds / 1e9:.2f}",
    }


def device_fault(error: Exception, device: str) -> str | None:
    """A fault may surface as any error, or only at the next wait."""
    if DEVICE_FAULT.search(str(error)):
        return str(error)
    try:
        if device == "cuda":
            torch.cuda.synchronize()
    except RuntimeError as later:
        return str(later)
    return None


def outcome(backend: str, point: Row, device: str) -> Row:
    try:
        return measure(backend, point, device)
    except Exception as error:  # noqa: BLE001 back ends and their compilers refuse in many ways
        fault = device_fault(error, device)
        reason = (fault or str(error) or type(error).__name__).strip().split("\n")[0]
        return {"status": "fault" if fault else "skipped", "reason": reason}


def peer_rows(backends: list[str], points: list[Row], device: str) -> Iterator[Row]:
    """They end at a fault, after which the device cannot be used."""
    machine = {"hardware": "cpu", "toolchain": f"torch {torch.__version__}"}
    if device == "cuda":
        machine["hardware"] = torch.cuda.get_device_name()
        machine["copy_gb_per_s"] = f"{copy_gb_per_s():.1f}"
    # FlexAttention compiles for each point, and may not reach the last. It matters most on windows.
    for point in sorted(points, key=lambda point: point["window"] == "none"):
        heading = dict(zip(POINT_COLUMNS + LATER_POINT_COLUMNS, point_of(point)))
        for backend in backends:
            row = heading | machine | {"backend": backend, "attnlab_time_us": point["time_us"]}
            row |= outcome(backend, point, device)
            yield row
            if row["status"] == "fault":
                return


def read_points(paths: list[Path]) -> list[Row]:
    """All rows of the first file, and those of the others that are of further points."""
    points: list[Row] = []
    for path in paths:
        known = {point_of(row) for row in points}
        points += [row for row in read_rows(path) if point_of(row) not in known]
    return points


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("points", type=Path, nargs="+", help="CSVs from attnlab sweep")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=list(BACKENDS))
    arguments = parser.parse_args()
    try:
        points = read_points(arguments.points)
    except (OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.exit(3, "this PyTorch sees no GPU\n")

    statuses = set()
    # Line by line, so that a time limit loses only the row in hand.
    with arguments.output.open("w", newline="", buffering=1) as file:
        writer = csv.DictWriter(file, POINT_COLUMNS + RESULT_COLUMNS)
        writer.writeheader()
        for row in peer_rows(arguments.backends, points, arguments.device):
            writer.writerow(row)
            statuses.add(row["status"])
            if row["status"] != "ok":
                print(f"{row['backend']}: {row['status']}: {row['reason']}")
    return 1 if statuses & {"wrong", "fault"} else 0 if "ok" in statuses else 3


if __name__ == "__main__":
    sys.exit(main())
