"""The bytes of attnlab's cache formats against those of vLLM's and SGLang's writers."""

from functools import partial

import pytest
import torch
from awkward_rows import awkward_rows, differing

import attnlab
from stand_ins import load


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("kv_dtype", ["int8_per_token", "fp8_per_token"])
def test_vllm_writes_the_same_scale_and_codes_for_a_token(kv_dtype, dtype):
    dim = 80
    element, top, mode = (
        (torch.int8, 127, "INT8") if "int8" in kv_dtype else (torch.float8_e4m3fn, 448, "FP8")
    )

    def theirs(x):
        """One page, whose rows each end in their scale, as in vLLM's own cache."""
        pages = torch.zeros(2, 1, len(x), 1, dim + 4, dtype=torch.uint8)
        with attnlab.emulate(arch=90):
            writer = load("vllm.v1.attention.ops.triton_reshape_and_cache_flash")
            writer.triton_reshape_and_cache_flash_per_token_head_quant(
                x[:, None],
                x[:, None],
                *pages[..., :dim].view(element),
                *pages[..., dim:].view(torch.float32)[..., 0],
                torch.arange(len(x)),
                writer.KVQuantMode[f"{mode}_PER_TOKEN_HEAD"],
            )
        assert torch.equal(*pages)
        return pages[0, 0, :, 0]

    rows = awkward_rows(dim, dim, top, dtype)
    assert differing(rows, partial(attnlab.quantize, kv_dtype=kv_dtype), theirs) == {}


NVFP4 = "vllm.model_executor.layers.quantization.utils.nvfp4_emulation_utils"


def our_nvfp4(x, scale):
    """Levels and then scales, since vLLM's reference gives no codes. Its reader unpacks ours."""
    dim = x.shape[-1]
    codes, scales = attnlab.quantize(x, "nvfp4", scale=scale).split([dim // 2, dim // 16], -1)
    levels = load(NVFP4).break_fp4_bytes(codes, torch.float32)
    return torch.cat([levels, scales.view(torch.float8_e4m3fn).float()], -1)


def their_nvfp4(x, scale):
    return torch.cat(load(NVFP4).ref_nvfp4_quant(x, torch.tensor(1 / scale), 16), -1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("scale", [1.0, 0.25])
def test_vllms_reference_gives_the_same_nvfp4(scale, dtype):
    ours, theirs = (partial(each, scale=scale) for each in (our_nvfp4, their_nvfp4))
    assert differing(awkward_rows(64, 16, 6, dtype), ours, theirs) == {}


def test_nvfp4_differs_only_at_ties_under_a_scale_with_no_exact_reciprocal():
    x = awkward_rows(64, 16, 6, torch.bfloat16)["random"]
    theirs = their_nvfp4(x, 0.3)
    below, above = (our_nvfp4(x, 0.3 * (1 + nudge)) for nudge in (-(2**-21), 2**-21))
    assert ((theirs == below) | (theirs == above)).all()
    assert (below != above).float().mean() < 0.01


def test_sglang_writes_the_same_fp8_ds_mla():
    kv_dtype = "fp8_ds_mla"

    def theirs(x):
        with attnlab.emulate(arch=90):
            writer = load("sglang.kernels.ops.quantization.dsa_quant_k_cache")
            return writer.quantize_k_cache(x[None, :, None])[0, :, 0].view(torch.uint8)

    rows = awkward_rows(640, 128, 448, torch.bfloat16, random_rows=64)
    rows = {name: x[:, :576].contiguous() for name, x in rows.items()}
    zeros = rows.pop("zeros")
    assert differing(rows, partial(attnlab.quantize, kv_dtype=kv_dtype), theirs) == {}
    # Under a scale of 0, SGLang's codes are 0 / 0 clamped, and ours are 0. Both stand for zeros.
    assert not attnlab.dequantize(theirs(zeros), kv_dtype, 576).any()
