import json
import subprocess
import sys
from dataclasses import fields, replace
from xml.etree import ElementTree

import numpy as np
import pytest

import attnlab
from numpy_attention import attend, window_mask


def widened(spec):
    return replace(spec, window=spec.window and spec.window + 1)


def too_wide(q, k, v, spec):
    return attend(q, k, v, widened(spec))


@pytest.mark.parametrize("dtype", ["f32", np.float16, "bfloat16"])
def test_a_right_function_passes(dtype):
    report = attnlab.check(attend, dtype=dtype, features=["sink_tokens"], level="quick")
    assert report and report.passed > 30 and report.skipped == 0, report


def test_every_feature_reaches_the_function():
    def own(q, k, v, spec):
        return attnlab.attention(q, k, v, spec, kernel="cpu")

    report = attnlab.check(own, features="all", strict=True, level="quick")
    assert report.ok, report
    cases = " ".join(result["case"] for result in report.results)
    assert all(word in cases for word in ("softcap", "ALiBi", "sink logits", "a bias", "prefix"))


def test_a_failure_comes_with_its_smallest_case(tmp_path):
    report = attnlab.check(too_wide, level="quick", save=tmp_path)
    assert not report and "the window is one key too wide" in report
    ((name, (q, k, v, spec)), *_) = report.cases.items()
    assert (len(q), len(k), spec.window) == (1, 2, 1)
    with pytest.raises(AssertionError):
        attnlab.assert_close(too_wide(q, k, v, spec), q, k, v, spec)

    replay = [sys.executable, "-m", "attnlab", "check", tmp_path / f"{name}.safetensors"]
    assert subprocess.run(replay, capture_output=True, check=False).returncode == 1
    assert json.loads(report.json)["counts"]["wrong"] == report.wrong
    assert len(ElementTree.fromstring(report.junit).findall(".//failure")) == report.wrong


def test_an_exception_is_reported_with_its_case():
    def fragile(q, k, v, spec):
        if len(k) > 16:
            raise IndexError("past the tile")
        return attend(q, k, v, spec)

    report = attnlab.check(fragile, level="quick")
    assert not report.ok
    assert "IndexError at test_check.py" in report and "1 query on 17 keys" in report, report


def test_a_report_of_skips_alone_is_not_ok():
    def refuse(*_):
        raise attnlab.Unsupported("not today")

    report = attnlab.check(refuse, level="quick")
    assert not report.ok and report.skipped > 0 and report.wrong == 0
    assert "not today" in report


def test_the_suite_fits_the_function():
    seen = set()

    def watch(q, k, v, spec):
        seen.add((q.shape[2], len(k) <= 50, q.dtype.name, spec.softcap, spec.sink_tokens))
        return attend(q, k, v, spec)

    assert attnlab.check(watch, head_dims=[16, 48], max_len=50, dtype="f16", level="quick")
    assert seen == {(dim, True, "float16", None, 0) for dim in (16, 48)}


def test_ctrl_c_is_no_verdict():
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        attnlab.check(interrupt)


@pytest.mark.parametrize(
    ("fn", "options", "error", "message"),
    [
        (lambda q, *_: q[None], {}, ValueError, "returned out has shape .* expected"),
        (lambda q, *_: (q, q), {}, ValueError, "returned lse has shape"),
        (lambda q, *_: q.astype(int), {}, TypeError, "int64"),
        (lambda *_: None, {}, TypeError, "NoneType"),
        (3, {}, TypeError, "callable"),
        (attend, {"features": ["softcapp"]}, ValueError, "softcap"),
        (attend, {"features": ["padded_steps"]}, ValueError, "cannot try"),
        (attend, {"dtype": "int8"}, ValueError, "int8"),
        (attend, {"framework": "jax"}, ValueError, "jax"),
        (attend, {"device": "cuda"}, ValueError, "needs framework='torch'"),
        (attend, {"max_len": 0}, ValueError, "max_len"),
        (attend, {"head_dims": [0]}, ValueError, "head_dim"),
        (attend, {"max_length": 9}, ValueError, "max_length"),
    ],
)
def test_misuse_raises(fn, options, error, message):
    with pytest.raises(error, match=message):
        attnlab.check(fn, **options)


@pytest.mark.parametrize(
    "form", [lambda m: m, lambda m: ~m[None, None], lambda m: np.where(m, 0, -1e9)]
)
def test_a_mask_may_have_any_form(form):
    report = attnlab.check_mask(
        lambda *case: form(window_mask(*case)), features=["sink_tokens"], level="quick"
    )
    assert report.ok, report


def test_a_wrong_mask_is_named():
    report = attnlab.check_mask(
        lambda q_len, kv_len, s: window_mask(q_len, kv_len, widened(s)), only="window"
    )
    assert not report.ok and "one key too wide" in report, report
    assert not attnlab.check_mask(window_mask, true_means="hidden", level="quick")


def test_an_additive_mask_has_no_polarity():
    def additive(*case):
        return np.where(window_mask(*case), 0, -np.inf)

    report = attnlab.check_mask(additive, true_means="visible", only="window")
    assert report.ok and {result["group"] for result in report.results} == {"window"}, report


def test_an_lse_in_half_precision_is_imprecise():
    def half(q, k, v, spec):
        return [x.astype(np.float16) for x in attnlab.attention(q, k, v, spec)]

    report = attnlab.check(half, dtype="f16", only="window")
    assert report.ok and report.imprecise > 0, report


def test_a_window_that_is_never_reached_is_a_gap():
    assert "window" in attnlab.check(attend, window=4096, max_len=70, level="quick").gaps


def test_a_report_survives_a_folder_that_cannot_be_made():
    assert "was not saved" in attnlab.check(too_wide, level="quick", save=f"{__file__}/cases")


def test_spec_has_a_field_for_each_term():
    core = attnlab._core
    terms = {*core.scalar_terms, *core.head_terms, *core.query_terms}
    names = {field.name for field in fields(attnlab.Spec)}
    assert names == terms | {"q_offset", "v_dim", "extra_keys", "extra_values"}


def test_running_out_of_memory_is_no_verdict():
    def greedy(q, k, v, spec):
        if len(k) > 1:
            raise MemoryError
        return attend(q, k, v, spec)

    report = attnlab.check(greedy, only="window-001,window-002")
    assert not report.ok
    assert report.gaps["memory"] == "1 case was skipped: out of memory"
