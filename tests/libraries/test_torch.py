from dataclasses import replace

import pytest
import torch

import attnlab
from torch_attention import FLEX_FEATURES, SDPA_FEATURES, flex, heads_first, sdpa

RULED_GROUPS = ["window", "options", "positions", "values", "edges", "random"]


def random_inputs(q_len=5, kv_len=40, dtype=torch.float32):
    torch.manual_seed(0)
    return [torch.randn(n, h, 16).to(dtype) for n, h in ((q_len, 4), (kv_len, 2), (kv_len, 2))]


def test_dropped_gradients_are_warned_of():
    q, k, v = random_inputs()
    with pytest.warns(UserWarning, match="no gradient"):
        attnlab.attention(q, k.requires_grad_(), v)


def test_the_oracle_agrees_with_sdpa_in_float64():
    errors = []

    def compare(q, k, v, spec):
        out, _ = attnlab.attention(q, k, v, spec)
        if out.numel() > 0 and len(k) > 0:
            theirs = sdpa(q.double(), k.double(), v.double(), spec)
            errors.append(float((out - theirs).abs().max() / max(1, out.abs().max())))
        return out

    assert attnlab.check(
        compare, framework="torch", features=SDPA_FEATURES, max_len=4200, only=RULED_GROUPS
    )
    print(f"{len(errors)} cases, worst {max(errors):.1e}")
    assert len(errors) > 300
    assert max(errors) < 1e-10


def test_sdpa_is_right():
    dtypes = [torch.float32, torch.float16, torch.bfloat16]
    report = attnlab.check(sdpa, framework="torch", dtype=dtypes, features=SDPA_FEATURES)
    print(report)
    assert report.ok and report.complete, report


def test_is_causal_is_found_to_align_top_left():
    def top_left(q, k, v, spec):
        inputs = heads_first(q), heads_first(k), heads_first(v)
        out = torch.nn.functional.scaled_dot_product_attention(
            *inputs, is_causal=True, scale=spec.scale, enable_gqa=True
        )
        return out[0].transpose(0, 1)

    report = attnlab.check(top_left, framework="torch", window="none", level="quick")
    assert not report.ok and "top-left" in report, report


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention_is_right():
    with torch.compiler.set_stance("force_eager"):
        report = attnlab.check(
            flex, framework="torch", features=FLEX_FEATURES, max_len=300, only=RULED_GROUPS
        )
    print(report)
    assert report.ok, report


def test_a_window_off_by_one_is_found_at_a_real_size():
    def wide(q, k, v, spec):
        return sdpa(q, k, v, replace(spec, window=4097) if spec.window == 4096 else spec)

    report = attnlab.check(wide, framework="torch", dtype="bf16", only="long")
    assert "the window is one key too wide" in report, report


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_keep_their_strides_and_get_tensors_back(dtype):
    q, k, v = random_inputs(dtype=dtype)
    strided = [x.transpose(0, 1).contiguous().transpose(0, 1).requires_grad_() for x in (q, k, v)]
    out, lse = attnlab.attention(*strided, window=7, kernel="cpu")
    assert (out.dtype, lse.dtype) == (dtype, torch.float32)
    assert torch.equal(out, attnlab.attention(q, k, v, window=7, kernel="cpu")[0])
    attnlab.assert_close(out, q, k, v, window=7, lse=lse, strict=True)


def test_devices_without_data_are_refused():
    with pytest.raises(ValueError, match="meta"):
        attnlab.attention(*(x.to("meta") for x in random_inputs()))
    with pytest.raises(ValueError, match="cannot use the device 'cuda:99'"):
        attnlab.check(sdpa, framework="torch", device="cuda:99")


def test_an_append_that_flattens_the_cache_is_caught():
    def append(k, v, cache):
        for new, pages in ((k, cache.k), (v, cache.v)):
            pages.reshape(-1, *new.shape[1:])[cache.slots] = new

    options = {"append": append, "framework": "torch", "dtype": "bf16", "level": "quick"}
    assert attnlab.check_paged(**options, layout="nhd", token_pad=0, page_pad=0, only="window")
    assert attnlab.check_paged(**options).wrong > 0


def test_a_torch_function_is_swept():
    rows = attnlab.sweep(sdpa, framework="torch", batch=2, prompt=40, decode=2, window=16, chunk=16)
    assert [(row["phase"], row["status"]) for row in rows[:2]] == [
        ("prefill", "ok"),
        ("decode", "ok"),
    ]
    assert rows[0]["toolchain"].startswith("torch")
