"""Unified attention lets in a NaN scale from left of the window, though it hides a NaN value."""

import math

import torch
from interpreted import PAGE, load, unified, wide_table

MODE = load("vllm.v1.kv_cache_interface").KVQuantMode.INT8_PER_TOKEN_HEAD


def under_a_window_of_1(first_scale: float) -> float:
    k_scales, v_scales = torch.ones(2, 1, PAGE, 1)
    v_scales[0, 0] = first_scale
    scales = {"k_scale_cache": k_scales, "v_scale_cache": v_scales, "kv_quant_mode": MODE}
    return unified([8.0, 2.0], 1, wide_table(), torch.int8, window_size=(0, 0), **scales)


plain = unified([math.nan, 2.0], 1, wide_table(), window_size=(0, 0))
finite, spoilt = under_a_window_of_1(1), under_a_window_of_1(math.nan)
print(f"each should be 2: after a NaN value, {plain}; a scale of 1, {finite}; of NaN, {spoilt}")
assert plain == finite == 2 and math.isnan(spoilt)
