"""SGLang's kernels on the emulator: the paths that are right, and the fault of docs/found.md."""

from dataclasses import replace
from functools import partial

import pytest

import sglang_attention

IN_PAGES = {"page_size": 16, "layout": "nhd", "page_pad": 0, "arch": 90}
SHORT = {"q_heads": 4, "max_len": 100, "allow_gaps": "max_len"}

check = partial(sglang_attention.check, progress=False, poison="nan")


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ("extend", {}),
        ("extend", {"dtype": "f16", "q_heads": 6, "kv_heads": 2, "head_dims": [64], **IN_PAGES}),
        ("decode", {}),
        ("decode", {"dtype": "f16", **IN_PAGES}),
        ("mla_decode", SHORT),
        ("sparse_mla", SHORT),
        ("deepseek_v4", SHORT),
    ],
    ids=["extend", "extend-pages", "decode", "decode-pages", "mla", "sparse_mla", "deepseek_v4"],
)
def test_the_right_paths_pass(kernel, options):
    report = check(kernel, **options)
    assert report.ok and report.complete, report


def test_decode_takes_the_groups_of_17_that_vllm_does_not():
    report = check("decode", q_heads=34, kv_heads=2, head_dims=[64], only="window")
    assert report.ok and report.skipped == 0, report


def test_extend_overflows_lse_under_a_sink_far_above_the_scores():
    shape = {"q_heads": 2, "kv_heads": 1, "head_dims": [64], "max_len": 300}
    report = check("extend", level="standard", only="values", features="sink_logits", **shape)
    wrong = [each for each in report.results if each["verdict"] == "wrong"]
    assert wrong and report.passed, report
    for each in wrong:
        assert "sink logits; hugely negative scores" in each["case"], report
        assert "lse at head 0 is inf" in each["message"], report


def test_mla_decode_fails_if_it_is_not_given_the_rotary_channels():
    def attend(q, cache, spec):
        q = q.clone()
        q[..., spec.v_dim :] = 0
        return sglang_attention.decode(q, cache, spec)

    report = check("mla_decode", attend=attend, stop_at_failure=True, **SHORT)
    assert report.wrong and "leaves out the rest of K" in report, report


def test_deepseek_v4_fails_if_it_is_not_given_the_extra_keys():
    def attend(q, cache, spec):
        extra = replace(cache.extra, index_slots=cache.extra.index_slots.clamp(max=-1))
        return sglang_attention.deepseek_v4(q, replace(cache, extra=extra), spec)

    report = check("deepseek_v4", attend=attend, stop_at_failure=True, **SHORT)
    assert report.wrong and "the extra keys are left out" in report, report
