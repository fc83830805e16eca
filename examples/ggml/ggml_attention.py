"""ggml's flash attention under attnlab.check."""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ggml_binding import Backend

import attnlab
from attnlab import Spec

FEATURES = ["sink_tokens", "non_causal", "local_block", "mask", "softcap", "alibi", "sink_logits"]
USUAL_MAX_BIAS = 8
LARGEST_EXACT_F16 = 2048


def visible_keys(positions: np.ndarray, keys: np.ndarray, spec: Spec) -> np.ndarray:
    """[1 or heads, queries, keys]"""
    visible = (keys <= positions) | (not spec.causal)
    if spec.window is not None:
        visible &= (positions - keys < spec.window) | (keys < spec.sink_tokens)
    if spec.local_block is not None:
        visible &= keys // spec.local_block == positions // spec.local_block
    return visible[None] if spec.mask is None else visible & spec.mask.transpose(1, 0, 2)


def usual_slopes(heads: int) -> np.ndarray:
    power = 1 << (heads.bit_length() - 1)
    steps = np.concatenate([np.arange(power) + 1, np.arange(heads - power) + 0.5])
    return np.exp2(-USUAL_MAX_BIAS * steps / power)


def additive_mask(queries: int, keys: int, spec: Spec) -> np.ndarray:
    """ggml has no other notion of position. Under ALiBi it multiplies this by a head's slope."""
    positions, columns = spec.q_offset + np.arange(queries)[:, None], np.arange(keys)
    visible = visible_keys(positions, columns, spec)
    if spec.alibi_slopes is None:
        return np.where(visible, np.float16(0), np.float16(-np.inf))
    if not np.allclose(spec.alibi_slopes, usual_slopes(len(spec.alibi_slopes)), 1e-6, 0):
        raise attnlab.Unsupported("ggml computes the usual ALiBi slopes itself")
    distances = np.abs(positions - columns)
    if (visible & (distances > LARGEST_EXACT_F16)).any():
        raise attnlab.Unsupported("ggml's f16 mask cannot hold ALiBi's distances")
    return np.where(visible, -distances, -np.inf).astype(np.float16)


@dataclass
class Attention:
    backend: Backend
    key_multiple: int
    """llama.cpp pads its keys to 256, and CUDA has further kernels for such lengths."""

    def __call__(self, q: np.ndarray, k: np.ndarray, v: np.ndarray, spec: Spec) -> np.ndarray:
        padding = (0, -len(k) % self.key_multiple)
        mask = additive_mask(len(q), len(k), spec)
        mask = np.pad(mask, [(0, 0), (0, 0), padding], constant_values=-np.inf)
        k, v = (np.pad(array, [padding, (0, 0), (0, 0)]) for array in (k, v))
        has_alibi = spec.alibi_slopes is not None
        try:
            out = self.backend.attention(
                q.astype(np.float32),
                k,
                v,
                scale=spec.scale,
                mask=mask if has_alibi or mask.any() else None,
                sinks=spec.sink_logits,
                max_bias=USUAL_MAX_BIAS if has_alibi else 0,
                softcap=spec.softcap or 0,
                kv_type=spec.kv_dtype,
            )
        except NotImplementedError as refusal:
            raise attnlab.Unsupported(str(refusal)) from None
        return out.astype(q.dtype)


def check(backend: Backend, key_multiple: int | None = None, **options: Any) -> attnlab.Report:
    on_cuda = backend.device == "cuda"
    defaults: dict[str, Any] = {"dtype": "f16", "features": FEATURES}
    if on_cuda:
        # The dims are HEAD_DIMS of CMakeLists.txt. ggml's tensor-core kernel sums V in f16 by design.
        defaults |= {"head_dims": [128], "max_len": 2048, "accumulator": "f16"}
    attention = Attention(backend, key_multiple or (256 if on_cuda else 1))
    return attnlab.check(attention, **defaults | options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", type=Path, help="the folder of libggml-cpu.so")
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("options", type=json.loads, nargs="?", default={}, help="of check, as JSON")
    given = parser.parse_args()
    report = check(Backend(given.libraries.resolve(), given.device), **given.options)
    print(report)
    raise SystemExit(not report.ok)


if __name__ == "__main__":
    main()
