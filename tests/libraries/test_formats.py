"""The bytes of attnlab's cache formats against those of their owners."""

from functools import partial

import gguf
import mlx.core as mx
import numpy as np
import pytest
import torch
from awkward_rows import awkward_rows, differing

import attnlab

DIM = 128
DTYPES = {
    "f32": (torch.float32, mx.float32),
    "f16": (torch.float16, mx.float16),
    "bf16": (torch.bfloat16, mx.bfloat16),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("kv_dtype", "top"), [("q8_0", 127), ("q4_0", 8)])
def test_gguf_writes_and_reads_the_same(kv_dtype, top, dtype):
    kind = gguf.GGMLQuantizationType[kv_dtype.upper()]
    rows = awkward_rows(DIM, 32, top, DTYPES[dtype][0])
    ours = partial(attnlab.quantize, kv_dtype=kv_dtype)
    assert differing(rows, ours, lambda x: gguf.quantize(x.float().numpy(), kind)) == {}

    stored = {name: ours(x) for name, x in rows.items()}
    read = partial(attnlab.dequantize, kv_dtype=kv_dtype, dim=DIM)
    assert differing(stored, read, lambda x: gguf.dequantize(x.numpy(), kind)) == {}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("bits", [8, 4])
def test_mlx_writes_and_reads_the_same(bits, dtype):
    in_torch, in_mlx = DTYPES[dtype]

    def parts(x):
        return mx.quantize(mx.array(x.float().numpy()).astype(in_mlx), group_size=64, bits=bits)

    def theirs(x):
        return np.concatenate([np.array(part.view(mx.uint8)) for part in parts(x)], -1)

    rows = awkward_rows(DIM, 64, 2**bits - 1, in_torch)
    assert differing(rows, partial(attnlab.quantize, kv_dtype=f"mlx{bits}"), theirs) == {}

    x = rows["random"]
    codes, *affine = parts(x)
    read = mx.dequantize(codes, *(each.astype(mx.float32) for each in affine), 64, bits)
    ours = attnlab.dequantize(theirs(x), f"mlx{bits}", DIM, dtype=dtype)
    # mlx may round the product before it adds the bias.
    assert (abs(ours - np.array(read)) <= 2**-21 * abs(ours).max(-1, keepdims=True)).all()


@pytest.mark.parametrize(
    ("kv_dtype", "theirs"), [("fp8", torch.float8_e4m3fn), ("fp8_e5m2", torch.float8_e5m2)]
)
def test_torch_rounds_every_f16_in_range_to_the_same_fp8(kv_dtype, theirs):
    x = torch.arange(-(2**15), 2**15).to(torch.int16).view(torch.float16)
    x = x[x.abs() <= torch.finfo(theirs).max]
    rows = {"all": x[: len(x) // 2 * 2].reshape(-1, 2), **awkward_rows(DIM, DIM, 8)}
    rows["random"] = rows["random"].clamp(-448, 448)
    ours = partial(attnlab.quantize, kv_dtype=kv_dtype)
    assert differing(rows, ours, lambda x: x.to(theirs).view(torch.uint8)) == {}


def test_the_rows_tell_one_rule_for_ties_from_another():
    def codes(x):
        return attnlab.quantize(x, "q8_0")[:, 2:].view(torch.int8)

    def ties_to_even(x):
        return (x * (1 / (x.abs().amax(-1, keepdim=True) / 127))).round().to(torch.int8)

    found = differing(awkward_rows(32, 32, 127), codes, ties_to_even)
    assert "ties" in found and "random" not in found
