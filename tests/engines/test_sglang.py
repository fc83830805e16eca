"""SGLang's kernels on the emulator: the paths that are right, and the fault of docs/found.md."""

from functools import partial

import pytest

import sglang_attention

IN_PAGES = {"page_size": 16, "layout": "nhd", "page_pad": 0, "arch": 90}

check = partial(sglang_attention.check, progress=False, poison="nan")


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ("extend", {}),
        ("extend", {"dtype": "f16", "q_heads": 6, "kv_heads": 2, "head_dims": [64], **IN_PAGES}),
        ("decode", {}),
        ("decode", {"dtype": "f16", **IN_PAGES}),
    ],
    ids=["extend", "extend-pages", "decode", "decode-pages"],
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
