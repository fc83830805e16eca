"""What a check says, and what it must not say."""

import sys
import time
import types
from dataclasses import replace

import numpy as np
import pytest

import attnlab
from numpy_attention import Cache, append_paged, attend, attend_paged


def quick(fn, **options):
    return attnlab.check(fn, level="quick", **options)


def last_line(report):
    return str(report).splitlines()[-1]


def with_lse(q, k, v, spec):
    return attnlab.attention(q, k, v, spec, kernel="cpu")


def test_a_whole_check_is_complete():
    report = quick(attend, features=["sink_tokens"], fail_on="incomplete")
    assert report.ok and report.complete and not report.gaps, report
    assert last_line(report).startswith("attend: ok (")


def test_refused_windows_are_a_gap():
    def no_windows(q, k, v, spec):
        if spec.window is not None:
            raise attnlab.Unsupported("no windows")
        return attend(q, k, v, spec)

    report = quick(no_windows)
    assert report.ok and not report.complete
    assert report.gaps == {"window": "every try was refused: no windows"}
    assert "incomplete" in last_line(report)
    assert not quick(no_windows, fail_on="incomplete")

    allowed = quick(no_windows, fail_on="incomplete", allow_gaps=report.gaps)
    assert allowed.ok and allowed.complete and allowed.allowed_gaps == report.gaps
    assert "allowed gap window: every try was refused" in allowed


def test_a_refused_dim_does_not_hide_the_rest_of_its_cases():
    def few_dims(q, k, v, spec):
        if q.shape[2] != 128:
            raise attnlab.Unsupported("only dim 128")
        return attend(q, k, v, spec) * (0 if q.shape[1] > 2 else 1)

    report = quick(few_dims, diagnose=False)
    assert "only dim 128" in report.gaps["head_dim"]
    assert any(r["name"].endswith("-instead") and r["verdict"] == "wrong" for r in report.results)


def test_what_max_len_cuts_off_is_a_gap():
    report = attnlab.check_paged(
        attend=attend_paged, max_len=32, page_size=16, q_heads=1, kv_heads=1, head_dims=[8]
    )
    assert report.ok and {"max_len", "extremes"} <= set(report.gaps), report


def test_refused_forks_and_rollbacks_are_gaps():
    class Unwilling(Cache):
        def fork(self, *_):
            raise attnlab.CacheFull("never")

        rollback = fork

    report = attnlab.check_cache(Unwilling, features=["fork", "rollback"], level="quick")
    assert report.ok and set(report.gaps) == {"fork", "rollback"}, report


def test_a_listed_value_that_has_no_effect_is_a_gap():
    assert quick(attend, window=[16, 4096]).gaps["window"].endswith("tests 4096")
    assert quick(attend, window=[None, 16]).complete


def test_a_cache_meets_every_listed_dim():
    class Narrow(Cache):
        def step(self, request, q, k, v):
            return super().step(request, q, k, v) * (q.shape[2] <= 256)

    assert attnlab.check_cache(Narrow, head_dims=[64, 128, 256, 576], level="quick").wrong > 0


def test_a_refusal_is_not_blamed_on_a_shape_that_is_taken():
    def plain_decodes(q, k, v, spec):
        if spec.window is not None or len(q) > 1:
            raise attnlab.Unsupported("no window" if spec.window else "decodes only")
        return attend(q, k, v, spec)

    assert set(quick(plain_decodes).gaps) == {"window", "skipped"}


def test_a_saved_case_keeps_its_strides():
    def dense_only(q, k, v, spec):
        return attend(q, k, v, spec) * k.flags.c_contiguous

    (case, *_) = quick(dense_only, features=["strided_inputs"]).cases.values()
    assert not dense_only(*case).any()


def test_an_lse_that_is_not_given_is_not_judged():
    report = attnlab.check_paged(attend=attend_paged, level="quick")
    assert report.complete and "it gave no lse" in report
    assert "lse" in attnlab.check_paged(attend=attend_paged, level="quick", lse_base=2).gaps


def test_a_declaration_that_no_case_can_show_is_a_gap():
    assert set(quick(with_lse, lse_has_sink=False, empty_lse=0).gaps) == {
        "lse_has_sink",
        "empty_lse",
    }


def test_a_fixed_page_pad_leaves_far_pages_as_a_gap():
    report = attnlab.check_paged(
        attend=attend_paged, max_len=2, page_size=1, page_pad=0, q_heads=1, head_dims=[8]
    )
    assert report.ok and "page_pad" in report.gaps["offsets"], report


def test_a_mistyped_allowance_is_pointed_out():
    report = quick(attend, max_len=40, allow_gaps="maxlen")
    assert not report.complete and "'maxlen' is allowed, but" in report, report


def test_a_setting_of_the_cache_is_said_to_do_nothing_to_a_function():
    assert "no effect on this kind of check: page_size" in quick(attend, page_size=32)


def test_a_seed_past_64_bits_is_named():
    with pytest.raises(ValueError, match=r"seed: .* overflows"):
        quick(attend, seed=2**70)


def test_a_short_time_limit_still_runs_cases():
    report = attnlab.check(attend, time_limit=0.2, seed=77)
    assert report.ok and set(report.gaps) == {"time_limit"}, report


def test_ctrl_c_in_the_first_mask_gives_a_report():
    def interrupted(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        attnlab.check_mask(interrupted, level="quick")
    assert "interrupted" in caught.value.report.gaps


def test_a_bound_as_large_as_the_output_gives_no_pass():
    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((n, 2, 128), np.float32) for n in (4, 512, 512))
    options = {"dtype": "bf16", "bias": np.full((4, 512), 40, np.float32)}
    out, _ = attnlab.attention(q, k, v, **options)
    attnlab.assert_close(out, q, k, v, **options)
    with pytest.raises(AssertionError, match="cannot tell"):
        attnlab.assert_close(2 * out, q, k, v, **options)
    out[0] *= 1.2
    with pytest.raises(AssertionError, match="cannot tell"):
        attnlab.assert_close(out, q, k, v, **options)


def test_a_dump_that_is_too_large_is_not_blamed_on_its_mask():
    for seed in range(12):
        random = np.random.default_rng(seed)
        q, k, v = (random.standard_normal((n, 2, 128), np.float32) for n in (4, 512, 512))
        out, _ = attnlab.attention(6 * q, k, v, dtype="bf16")
        try:
            attnlab.assert_close(1.1 * out, 6 * q, k, v, dtype="bf16", strict=True)
        except AssertionError as error:
            assert "should see" not in str(error)
        else:
            pytest.fail("a result that is a tenth too large passed")


def test_products_in_f16_are_not_taken_for_tf32():
    def halved(*case):
        with np.errstate(all="ignore"):
            return attend(*(x.astype(np.float16) for x in case[:3]), case[3])

    assert "products=f16" in attnlab.check(halved, only="window")


def test_a_maximum_that_includes_the_sink_is_right():
    q = k = np.zeros((1, 1, 8), np.float16)
    v = np.full((1, 1, 8), 1024, np.float16)
    out = v.astype(np.float32) * np.float16(np.exp(-13)) / (1 + np.exp(-13))
    attnlab.assert_close(out.astype(np.float16), q, k, v, sink_logits=[13], strict=True)


def test_the_worst_failure_comes_first_and_keeps_its_size():
    def two_faults(q, k, v, spec):
        return attend(q, k, v, spec) * (np.inf if len(k) > 100 else 1.002)

    with np.errstate(invalid="ignore"):
        first, second, *_ = str(quick(two_faults)).split("\nwrong ")[1:]
    assert "on 101 keys" in first and ("inf" in first or "nan" in first)
    assert "on 1 key;" in second


def test_no_cause_is_named_that_does_not_predict_the_output():
    def clipped(q, k, v, spec):
        out, lse = with_lse(q, k, v, spec)
        return out * np.minimum(1, 448 / np.exp(np.clip(lse, -80, 80)))[..., None]

    report = attnlab.check(clipped, dtype="bf16", only="values")
    assert report.wrong > 0 and "scale" not in report.split("not declared")[0], report


def test_lost_channels_are_named_and_not_drawn_as_keys():
    def half_the_values(q, k, v, spec):
        return attend(q, k, v, spec) * (np.arange(128) < 64)

    def half_the_scores(q, k, v, spec):
        return attend(q * (np.arange(128) < 64), k, v, spec)

    report = quick(half_the_values, head_dims=[128])
    assert "channels 64..127 of out are 0" in report and "sees" not in report, report
    assert "q.k leaves out channels 64..127" in quick(half_the_scores, head_dims=[128])


def test_a_rounding_error_in_a_cache_is_not_blamed_on_its_neighbours():
    class Coarse(Cache):
        def step(self, request, q, k, v):
            return super().step(request, q, k.astype(np.float16).astype(np.float32), v)

    report = attnlab.check_cache(Coarse, level="quick")
    assert report.wrong > 0 and "disturbs" not in report, report


def test_a_cache_that_keeps_its_callers_arrays_is_told_so():
    class Borrower(Cache):
        def step(self, request, q, k, v):
            if request in self.tokens:
                return super().step(request, q, k, v)
            self.tokens[request] = k, v
            return attend(q, k, v, self.spec)

    assert "reuses its arrays" in attnlab.check_cache(Borrower, level="quick")


@pytest.mark.parametrize(
    ("change", "declared", "advice"),
    [
        (lambda lse, _: lse * np.log2(np.e), {"lse_base": 2}, "lse_base=2"),
        (lambda _, keys_alone: keys_alone, {"lse_has_sink": False}, "lse_has_sink=false"),
        (
            lambda lse, _: np.where(lse == -np.inf, np.inf, lse),
            {"empty_lse": np.inf},
            "empty_lse=inf",
        ),
    ],
)
def test_an_lse_convention_is_named_and_once_declared_is_checked(change, declared, advice):
    def own(q, k, v, spec):
        out, lse = with_lse(q, k, v, spec)
        return out, change(lse, with_lse(q, k, v, replace(spec, sink_logits=None))[1])

    features = ["sink_logits", "empty_rows", "q_offset"]
    assert f"declare {advice}" in quick(own, features=features)
    assert quick(own, features=features, **declared).ok
    assert not quick(with_lse, features=features, **declared).ok


def test_a_typo_gives_its_traceback_once():
    def typo(q, k, v, spec):
        return attend(q, k, v, spec.windw)

    report = attnlab.check(typo)
    assert report.wrong == 1 and report.count("Traceback") == 1
    assert "return attend(q, k, v, spec.windw)" in report


def test_failures_in_bf16_under_tritons_interpreter_come_with_a_hint(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", types.ModuleType("triton"))
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert "interpreter" in quick(lambda q, *_: 0 * q, dtype="bf16")
    assert "interpreter" not in quick(lambda q, *_: 0 * q, dtype="f16")


@pytest.mark.parametrize("tokens", [4, 12, 7])
def test_a_dump_with_heads_first_names_the_axes(tokens):
    q, k, v = np.random.default_rng(0).standard_normal((3, tokens, 4, 16), np.float32)
    out, _ = attnlab.attention(q, k, v)
    with pytest.raises(AssertionError, match=r"read as \[heads, tokens, dim\]"):
        attnlab.assert_close(*(x.swapaxes(0, 1) for x in (out, q, k, v)))


def test_right_code_takes_strided_inputs_and_padded_steps():
    strides = set()

    def append(k, v, cache):
        strides.add(k.flags.c_contiguous)
        real = cache.slots >= 0
        append_paged(k[real], v[real], replace(cache, slots=cache.slots[real]))

    features = ["strided_inputs", "padded_steps"]
    report = attnlab.check_paged(
        attend=attend_paged, append=append, features=features, level="quick"
    )
    assert report.ok and report.complete and strides == {True, False}, report
    assert not attnlab.check_paged(append=append_paged, features=features, level="quick")


def test_a_time_limit_ends_the_check_and_is_a_gap():
    def slow(*case):
        time.sleep(0.02)
        return attend(*case)

    report = attnlab.check(slow, time_limit=0.5)
    assert report.wrong == 0 and "cases to go" in report.gaps["time_limit"]


def test_an_interrupted_check_still_reports(capsys):
    def progress(name, done, total):
        if done == 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        attnlab.check(attend, progress=progress)
    report = caught.value.report
    assert not report.ok and report.passed == 10 and "interrupted" in report.gaps
    assert last_line(report) in capsys.readouterr().err


def test_progress_is_shown_without_a_terminal(capsys):
    def slow(*case):
        time.sleep(1.1)
        return attend(*case)

    attnlab.check(slow, only="window-001,window-002,window-003", head_dims=[8])
    assert "of 3, window-00" in capsys.readouterr().err
