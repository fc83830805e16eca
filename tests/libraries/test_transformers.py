from functools import partial

import pytest
import torch
from transformers import masking_utils as masks

import attnlab
from transformers_caches import TransformersCache


def their_mask(q_len, kv_len, spec):
    rules = [masks.causal_mask_function]
    if spec.window:
        rules.append(masks.sliding_window_causal_mask_function(spec.window))
    if spec.local_block:
        rules.append(masks.chunked_causal_mask_function(spec.local_block, torch.zeros(1).long()))
    rule = masks.and_masks(*rules)
    return masks.sdpa_mask(
        1, q_len, kv_len, spec.q_offset, mask_function=rule, allow_is_causal_skip=False
    )


def test_sliding_and_chunked_masks_are_ours():
    report = attnlab.check_mask(their_mask, features=["local_block"], true_means="visible")
    print(report)
    assert report.ok and report.passed > 100, report
    assert any("local_block" in result["case"] for result in report.results)


@pytest.mark.parametrize("option", ["window", "local_block"])
@pytest.mark.parametrize("size", [1, 2, 7, 16, 40])
def test_the_oracle_sees_exactly_their_keys(option, size):
    spec = attnlab.Spec(q_offset=11, **{option: size})
    one_hot = torch.eye(32)[:, None]
    out, _ = attnlab.attention(torch.zeros(21, 1, 32), one_hot, one_hot, spec)
    assert torch.equal(out[:, 0] > 0, their_mask(21, 32, spec)[0, 0])


@pytest.mark.parametrize("static", [False, True])
def test_their_caches_are_right(static):
    report = attnlab.check_cache(partial(TransformersCache, static=static), framework="torch")
    print(report)
    assert report.ok and report.skipped == 0, report
