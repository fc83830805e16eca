"""Caches of codes and scales, from Python. tests/libraries compares the bytes with their owners'."""

import functools

import listing_kernels as kernels
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import attnlab

QUICK = {"level": "quick", "progress": False}
BYTES_OF_128 = {
    "fp8": 128,
    "fp8_e5m2": 128,
    "int8_per_token": 132,
    "fp8_per_token": 132,
    "q8_0": 136,
    "q4_0": 72,
    "mlx8": 144,
    "mlx4": 80,
    "nvfp4": 72,
    "element=int4;group=16;scale=bf16;place=apart": 80,
    "element=fp8;group=32;scale=e8m0;rule=stored": 132,
}


def to_bf16(x):
    bits = np.ascontiguousarray(x, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


@pytest.mark.parametrize(("kv_dtype", "size"), BYTES_OF_128.items())
def test_a_row_has_its_size_and_comes_back_close(kv_dtype, size):
    x = np.random.default_rng(0).standard_normal((5, 3, 128)).astype(np.float32)
    rows = attnlab.quantize(x, kv_dtype)
    assert rows.shape == (5, 3, size) and rows.dtype == np.uint8
    error = np.linalg.norm(attnlab.dequantize(rows, kv_dtype, 128) - x) / np.linalg.norm(x)
    assert 1e-3 < error < (0.13 if size < 100 else 0.06)


def whole_rows(cache, side, places):
    """With the scales and biases that lie apart behind them."""
    parts = [getattr(cache, side)[places]]
    if "apart" in cache.kv_dtype or cache.kv_dtype in ("mlx8", "mlx4", "nvfp4"):
        beside = (getattr(cache, f"{side}_{name}") for name in ("scales", "biases"))
        parts += [each[places].view(np.uint8) for each in beside if each is not None]
    return np.concatenate(parts, -1)


def attend_by_request(read, q, cache, spec):
    outs = []
    for request, kv_len in enumerate(cache.kv_lens):
        queries = q[cache.q_indptr[request] : cache.q_indptr[request + 1]]
        entries, offsets = np.divmod(np.arange(kv_len), cache.page_size)
        places = cache.page_table[request, entries], offsets
        k, v = (read(cache, side, places, q.shape[-1]) for side in "kv")
        own = attnlab.Spec(**vars(spec) | {"q_offset": cache.q_offsets[request]})
        outs.append(kernels.attend(queries, k, v[..., : spec.v_dim], own)[0])
    return np.concatenate(outs)


@pytest.mark.parametrize("kv_dtype", [*BYTES_OF_128, "fp8_ds_mla"])
def test_a_kernel_that_rounds_its_keys_to_bf16_passes(kv_dtype):
    def read(cache, side, places, dim):
        rows, scale = whole_rows(cache, side, places), getattr(cache, f"{side}_scale")
        return to_bf16(attnlab.dequantize(rows, kv_dtype, dim, scale=scale, dtype="bf16"))

    attend = functools.partial(attend_by_request, read)
    report = attnlab.check_paged(
        attend=attend, kv_dtype=kv_dtype, dtype="bf16", strict=True, **QUICK
    )
    assert report.ok and report.complete, report


def read_int8(cache, side, places, dim, fault=None):
    scales = getattr(cache, f"{side}_scales")
    if fault == "strides_from_shape":
        _, tokens, heads, row = getattr(cache, side).shape
        scales = as_strided(scales, scales.shape, (tokens * heads * row, heads * row, row, 4))
    if fault == "heads_in_another_order":
        scales = scales[:, :, ::-1]
    if fault == f"head_0_of_{side}":
        scales = scales[:, :, :1]
    if fault == f"token_0_of_{side}":
        scales = np.broadcast_to(scales[:, :1], scales.shape)
    if fault == "scales_of_k":
        scales = cache.k_scales
    return getattr(cache, side)[places][..., :dim].view(np.int8) * scales[places]


def append_int8(k, v, cache, to_whole=np.rint):
    """It divides, and rounds ties to even, where vLLM's writer does neither."""
    places = np.divmod(cache.slots, cache.page_size)
    for side, new in (("k", k.astype(np.float32)), ("v", v.astype(np.float32))):
        scale = np.maximum(np.abs(new).max(-1, keepdims=True) / 127, np.float32(1e-6))
        codes = getattr(cache, side)[..., : new.shape[-1]].view(np.int8)
        codes[places] = to_whole(new / scale)
        getattr(cache, f"{side}_scales")[places] = scale


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_a_right_int8_writer_and_reader_pass(dtype):
    attend = functools.partial(attend_by_request, read_int8)
    options = {"kv_dtype": "int8_per_token", "dtype": dtype, **QUICK}
    report = attnlab.check_paged(attend=attend, append=append_int8, **options)
    assert report.ok and report.complete, report


@pytest.mark.parametrize("fault", ["strides_from_shape", "heads_in_another_order", "scales_of_k"])
def test_scales_from_the_wrong_place_fail(fault):
    attend = functools.partial(attend_by_request, functools.partial(read_int8, fault=fault))
    with np.errstate(all="ignore"):
        report = attnlab.check_paged(
            attend=attend, kv_dtype="int8_per_token", layout="nhd", **QUICK
        )
    assert report.wrong, report


@pytest.mark.parametrize("fault", ["head_0_of_k", "head_0_of_v", "token_0_of_v"])
def test_a_neighbours_scale_shows_in_bf16(fault):
    attend = functools.partial(attend_by_request, functools.partial(read_int8, fault=fault))
    options = {"kv_dtype": "int8_per_token", "dtype": "bf16", "diagnose": False, **QUICK}
    assert attnlab.check_paged(attend=attend, **options).wrong > 1


@pytest.mark.parametrize("kv_dtype", ["fp8", "nvfp4"])
def test_a_reader_that_ignores_the_tensors_scale_fails(kv_dtype):
    def read(cache, side, places, dim):
        return attnlab.dequantize(whole_rows(cache, side, places), kv_dtype, dim)

    options = {"attend": functools.partial(attend_by_request, read), "kv_dtype": kv_dtype, **QUICK}
    assert attnlab.check_paged(diagnose=False, **options).wrong
    assert attnlab.check_paged(k_scale=1, v_scale=1, **options).ok


def test_a_writer_that_truncates_fails():
    append = functools.partial(append_int8, to_whole=np.trunc)
    report = attnlab.check_paged(append=append, kv_dtype="int8_per_token", **QUICK)
    assert "append did not put" in str(report) and report.wrong


def test_a_function_gets_floats_and_must_store_them_itself():
    def attend(q, k, v, spec):
        if spec.kv_dtype:
            rows = (attnlab.quantize(each, spec.kv_dtype) for each in (k, v))
            k, v = (attnlab.dequantize(each, spec.kv_dtype, q.shape[-1]) for each in rows)
        return kernels.attend(q, k, v, spec)

    report = attnlab.check(attend, features="q4_0,mlx8", **QUICK)
    assert report.ok and report.complete, report
    report = attnlab.check(kernels.attend, features="q4_0", **QUICK)
    assert "not as kv_dtype stores them" in str(report) and report.wrong


@pytest.mark.parametrize(
    ("kv_dtype", "cause"),
    [
        ("q8", "q8_0"),
        ("elements=int4", "did you mean 'element'"),
        ("element=int8;rule=range", "needs the element uint8 or uint4"),
        ("element=int8;group=48", "do not divide a dim of 64"),
        ("element=int4;group=1;scale=f16", "a multiple of 4 channels"),
        ("fp8_ds_mla", "groups of 128 channels and then 64 in bf16"),
    ],
)
def test_a_format_that_cannot_be_names_its_cause(kv_dtype, cause):
    with pytest.raises(ValueError, match=cause):
        attnlab.quantize(np.ones(64, np.float32), kv_dtype)


def test_a_latent_value_that_ends_within_a_group_is_allowed_the_whole_groups_rounding():
    options = {"kv_dtype": "mlx4", "latent": True, "v_dim": 32}
    for seed in range(10):
        k = np.random.default_rng(seed).normal(size=(1, 1, 64)).astype("f")
        k[0, 0, 50:52] = 100 + 1.37 * seed, -37
        q = np.zeros_like(k)
        # This target rounds the product of code and scale before it adds the bias.
        out, lse = attnlab.attention(q, k, kernel="cpu", tuning="simd=portable", **options)
        attnlab.assert_close(out, q, k, lse=lse, strict=True, **options)
        with pytest.raises(AssertionError):
            attnlab.assert_close(out + 0.01, q, k, lse=lse, strict=True, **options)
