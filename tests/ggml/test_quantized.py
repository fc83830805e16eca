"""ggml's quantised caches on the CPU, in this process."""

import sys
from pathlib import Path

import numpy as np
import pytest

import attnlab

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "examples/ggml"))

from ggml_attention import FEATURES, Attention
from ggml_binding import Backend


@pytest.fixture(scope="module")
def backend():
    return Backend(ROOT / "build/ggml/0.3.38/build/lib", "cpu")


@pytest.mark.parametrize(("kv_dtype", "top"), [("q8_0", 127), ("q4_0", 8)])
def test_its_writer_gives_our_bytes(backend, kv_dtype, top):
    random = np.random.default_rng(0)
    ties = random.integers(2 - 2 * top, 2 * top - 1, (64, 32)) / 2
    ties[::2, 5], ties[1::2, 5] = top, -top
    x = np.concatenate([random.standard_normal((1000, 32)), ties]).astype(np.float32)
    np.testing.assert_array_equal(attnlab.quantize(x, kv_dtype), backend.quantize(x, kv_dtype))


@pytest.mark.parametrize(("kv_dtype", "other"), [("q8_0", "q4_0"), ("q4_0", "q8_0")])
def test_it_is_within_the_bound_of_f32_for_a_q_that_q8_0_holds_exactly(backend, kv_dtype, other):
    """The suite only supplies the cases. Each is judged here, with its q rounded."""
    told_apart = []

    def judge(q, k, v, spec):
        held = attnlab.dequantize(attnlab.quantize(q, "q8_0"), "q8_0", q.shape[-1])
        out = Attention(backend, 1)(held, k, v, spec)
        attnlab.assert_close(out, held, k, v, spec, strict=True)
        if not told_apart:
            try:
                attnlab.assert_close(out, held, k, v, spec, kv_dtype=other)
            except AssertionError:
                told_apart.append(spec)
        return attnlab.attention(q, k, v, spec)[0]

    options = {"features": FEATURES, "level": "quick", "progress": False}
    report = attnlab.check(judge, kv_dtype=kv_dtype, **options)
    assert report.ok and report.passed >= 50, report
    assert told_apart
