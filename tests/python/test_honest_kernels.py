"""Right kernels raise no false alarm, however they round."""

from functools import partial

import honest_kernels
import numpy as np
import pytest
from honest_kernels import FEATURES, a100_product

import attnlab

LEVELS = ["quick", pytest.param("standard", marks=pytest.mark.long)]

# The FlashAttention kernels exist only for 16-bit inputs, and eager code in f32 is plain attention.
DTYPES = {
    "flash_attention_2": ["f16", "bf16"],
    "flash_attention_4": ["f16", "bf16"],
    "eager": ["f16", "bf16"],
    "prescaled_q": ["f16", "bf16", "f32"],
    "split_parts": ["f16", "bf16", "f32"],
    "maximum_from_sink": ["f16", "bf16", "f32"],
}

LOWER_PRECISIONS = pytest.mark.parametrize(
    ("name", "dtype", "option", "precision"),
    [
        ("tf32_products", "f32", "products", "tf32"),
        ("fp8_weights", "f16", "weights", "fp8"),
        ("f16_sums", "f16", "accumulator", "f16"),
    ],
)


def check(name, dtype, **options):
    kernel = partial(getattr(honest_kernels, name), dtype=dtype)
    return attnlab.check(kernel, dtype=dtype, features=FEATURES, **options)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("name", "dtype"), [(name, dtype) for name, dtypes in DTYPES.items() for dtype in dtypes]
)
def test_an_honest_kernel_passes(name, dtype, level):
    report = check(name, dtype, level=level)
    assert report.ok and report.complete, report


@pytest.mark.parametrize("level", LEVELS)
@LOWER_PRECISIONS
def test_a_declared_precision_passes(name, dtype, option, precision, level):
    report = check(name, dtype, level=level, **{option: precision})
    assert report.ok, report


@LOWER_PRECISIONS
def test_an_undeclared_precision_fails_and_is_named(name, dtype, option, precision):
    report = check(name, dtype, level="quick")
    assert not report.ok and f"{option}={precision}" in report, report


def test_the_truncated_sums_of_tensor_cores_are_within_the_strict_bound():
    # Equal channels make every truncation err the same way. Scores near 700 make that error larger
    # than f16's rounding, and keys that are nearly alike share the weight.
    random = np.random.default_rng(0)
    q = random.uniform(6, 7, (64, 1)).repeat(256, 1).astype(np.float16)
    k = random.uniform(6.6, 6.62, (64, 1)).repeat(256, 1).astype(np.float16)
    v = random.uniform(1, 2, (64, 256)).astype(np.float16)

    scores = a100_product(q, k.T) / np.float32(16)
    maximum = scores.max(-1, keepdims=True)
    weights = np.exp(scores - maximum)
    denominator = weights.sum(-1, keepdims=True)
    out = (a100_product(weights.astype(np.float16), v) / denominator).astype(np.float16)
    lse = maximum + np.log(denominator)

    with_one_head = (x[:, None] for x in (out, q, k, v))
    attnlab.assert_close(*with_one_head, lse=lse, causal=False, strict=True)


def test_eager_code_passes_under_a_large_softcap_with_sink_logits():
    report = check("eager", "bf16", softcap=200, max_len=100, only=["options"])
    assert report.ok, report
