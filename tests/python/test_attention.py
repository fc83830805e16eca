import _thread
import threading

import numpy as np
import pytest

import attnlab
from numpy_attention import attend


def inputs(q_len=5, kv_len=40, dtype=np.float32):
    random = np.random.default_rng(0)
    shapes = (q_len, 4, 16), (kv_len, 2, 16), (kv_len, 2, 16)
    return [random.standard_normal(shape).astype(dtype) for shape in shapes]


def test_a_case_worked_on_paper():
    zeros, v = np.zeros((3, 1, 1)), np.array([1.0, 2, 4]).reshape(3, 1, 1)
    out, lse = attnlab.attention(zeros, zeros, v, window=2)
    assert out.dtype == lse.dtype == np.float64
    assert out.ravel().tolist() == [1, 1.5, 3]
    assert lse.ravel() == pytest.approx(np.log([1, 2, 2]))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_cpu_kernel_answers_in_the_dtype_of_q(dtype):
    q, k, v = inputs(dtype=dtype)
    out, lse = attnlab.attention(q, k, v, window=7, kernel="cpu", layout="hnd", page_size=3)
    assert (out.dtype, lse.dtype) == (dtype, np.float32)
    attnlab.assert_close(out, q, k, v, lse=lse, window=7, strict=True)


@pytest.mark.parametrize(
    "view",
    [
        np.asfortranarray,
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.repeat(2, -1)[..., ::2],
        lambda x: np.broadcast_to(x, x.shape),
    ],
)
def test_strides_do_not_matter(view):
    arrays = inputs()
    assert np.array_equal(attnlab.attention(*map(view, arrays))[0], attnlab.attention(*arrays)[0])


def test_sequences_lie_end_to_end():
    q, k, v = inputs()
    out, _ = attnlab.attention(q, k, v, q_lens=[2, 3], kv_lens=[10, 30], sink_logits=[0, 1, 2, 3])
    second, _ = attnlab.attention(q[2:], k[10:], v[10:], sink_logits=range(4))
    assert np.array_equal(out[2:], second)


def test_a_mask_of_two_axes_serves_every_head():
    q, k, v = inputs()
    masked, _ = attnlab.attention(q, k, v, causal=False, mask=np.tri(5, 40, 35, dtype=bool))
    np.testing.assert_allclose(masked, attnlab.attention(q, k, v)[0], rtol=1e-12)


def test_assert_close_names_the_fault():
    q, k, v = inputs()
    out = attend(q, k, v, attnlab.Spec(window=9, scale=0.25))
    attnlab.assert_close(out, q, k, v, attnlab.Spec(window=9))
    with pytest.raises(AssertionError, match="one key too wide"):
        attnlab.assert_close(out, q, k, v, window=8)
    with pytest.raises(AssertionError):
        attnlab.assert_close(out * np.nan, q, k, v, window=9)


Q, K, V = inputs()


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((Q[0], K, V), {}, ValueError, r"q has shape \[4, 16\], expected 3 axes"),
        ((Q[:, :3], K, V), {}, ValueError, "must divide"),
        ((Q, K, V[:-1]), {}, ValueError, "39"),
        ((Q, K.astype(np.float16), V), {}, ValueError, "f16"),
        ((Q.astype(int), K, V), {}, TypeError, "q has dtype int64, expected"),
        ((Q.astype(">f4"), K, V), {}, TypeError, "q has dtype >f4"),
        ((Q.tolist(), K, V), {}, TypeError, "got list"),
        ((Q, K, V, 4096), {}, TypeError, "spec must be"),
        ((Q, K, V), {"window": 0}, ValueError, "window"),
        ((Q, K, V), {"window": 2.5}, ValueError, "2.5"),
        ((Q, K, V), {"windw": 2}, ValueError, "window"),
        ((Q, K, V), {"kernel": "nope"}, ValueError, "nope"),
        ((Q, K, V), {"head_dim": 16}, ValueError, "follows from the arrays"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, error, message):
    with pytest.raises(error, match=message):
        attnlab.attention(*arguments, **options)


def test_ctrl_c_stops_a_call_of_many_minutes():
    x = np.ones((400_000, 1, 16), np.float32)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        attnlab.attention(x, x, x)
