"""A small input for each fault of docs/ggml.md. None needs an oracle: every result should be 1."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from ggml_binding import Backend, KernelFault

DIM = 128


def show(
    backend: Backend, name: str, queries: int, keys: int, heads: int = 1, **options: Any
) -> None:
    q = np.zeros((queries, heads, DIM), np.float32)
    k = np.zeros((keys, 1, DIM), np.float16)
    if backend.device == "cuda":
        options["mask"] = np.zeros((1, queries, keys), np.float16)
    try:
        out = backend.attention(q, k, np.ones_like(k), scale=1, **options)
        print(f"{name}: {', '.join(f'{value:.3g}' for value in np.unique(out.round(3)))}")
    except KernelFault as fault:
        print(f"{name}: {fault}")


def show_share_of_small_weight(backend: Backend, gap: int) -> None:
    """Only the second key has a value, and its score lies `gap` below the first's."""
    q, k = np.zeros((1, 1, DIM), np.float32), np.zeros((2, 1, DIM), np.float16)
    v = k.copy()
    v[1] = 1024
    out = backend.attention(q, k, v, scale=1, mask=np.array([[[0, -gap]]], np.float16))
    print(f"a weight of e^-{gap}: {out[0, 0, 0] / (1024 * np.exp(-gap)):.2g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", type=Path, help="the folder of libggml-cpu.so")
    parser.add_argument("device", choices=["cpu", "cuda"])
    given = parser.parse_args()
    backend = Backend(given.libraries.resolve(), given.device)
    # The first of each pair is a control.
    if given.device == "cpu":
        for keys in 2048, 8192:
            show(backend, f"{keys} keys", 1, keys)
        for keys in 64, 32:
            show(backend, f"softcap on {keys} keys", 64, keys, softcap=1)
        return
    for queries in 1024, 1025:
        show(backend, f"{queries} queries", queries, 256)
    for heads in 4, 3:
        weightless = np.full(heads, -100, np.float32)
        show(backend, f"sinks for {heads} heads", 1, 256, heads, sinks=weightless)
    for gap in 12, 16:
        show_share_of_small_weight(backend, gap)


if __name__ == "__main__":
    main()
