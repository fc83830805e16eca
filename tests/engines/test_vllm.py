"""vLLM's kernels on the emulator: the paths that are right, and the faults of docs/found.md."""

from dataclasses import replace
from functools import partial

import pytest

import vllm_attention

SMALL = {"q_heads": 2, "kv_heads": 1, "head_dims": [64]}
SHORT = {"q_heads": 4, "max_len": 100, "allow_gaps": "max_len"}
PER_TOKEN = SHORT | {"kv_heads": 2, "head_dims": [64], "page_size": 16}
NAMED_LAYOUTS = ["nhd", "hnd", "fused", "layered"]

check = partial(vllm_attention.check, progress=False)


def fault(kernel, **options):
    """The report up to the first failure, with its diagnosis."""
    report = check(kernel, stop_at_failure=True, **options)
    assert report.wrong > 0, report
    return report


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ("append", {"layout": NAMED_LAYOUTS}),
        ("append_split", {}),
        ("unified", {"features": ["softcap", "alibi"], "poison": "nan"}),
        ("unified", {"features": ["softcap", "sink_logits"], "dtype": "f16", "arch": 90}),
        ("prefix_prefill", {"features": ["sink_logits"], "head_dims": [32, 80]}),
        ("prefix_prefill", {"features": ["alibi"], "window": "none", "page_size": 16, **SMALL}),
        ("decode", {"poison": "nan"}),
        ("mla_decode", {"poison": "nan", "page_size": 16, **SHORT}),
        ("sparse_mla", {"poison": "nan", **SHORT}),
        ("int8_per_token", PER_TOKEN),
        ("fp8_per_token", PER_TOKEN),
    ],
    ids=lambda value: value if isinstance(value, str) else "+".join(value.get("features", [])),
)
def test_the_right_paths_pass(kernel, options):
    report = check(kernel, **options)
    assert report.ok and report.complete, report


def test_decode_reads_another_kv_head_in_groups_of_17():
    shape = {"kv_heads": 2, "head_dims": [64], "only": "window"}
    assert check("decode", q_heads=32, **shape)
    assert "1 query on 1 key; 34/2 heads" in fault("decode", q_heads=34, **shape)


def test_prefix_prefill_drops_the_window_under_alibi():
    report = fault("prefix_prefill", features="alibi", window=2, page_size=16, **SMALL)
    assert "the window is ignored" in report and "only with: ALiBi" in report, report


def test_prefix_prefill_lets_in_nan_from_left_of_the_window():
    report = fault("prefix_prefill", features=[], poison="nan", **SMALL)
    assert "only with: NaN in memory that no query may see; a window" in report, report


def test_unified_shifts_alibi_against_the_sink():
    # Shrinking would compile a kernel for each option that it drops, and run out of time.
    options = {"window": 2, "diagnose": False, **SMALL}
    fault("unified", features=["alibi", "sink_logits"], **options)
    for alone in ("alibi", "sink_logits"):
        report = check("unified", features=[alone], **options)
        assert report.ok, report


@pytest.mark.parametrize(
    ("kernel", "place", "argument"),
    [
        ("unified", "triton_unified_attention.py:581", "block_tables_ptr"),
        ("prefix_prefill", "prefix_prefill.py:91", "B_Loc"),
    ],
)
def test_a_block_table_with_no_spare_entries_is_overrun(kernel, place, argument):
    attend = partial(getattr(vllm_attention, kernel), spare_keys=0)
    report = fault(kernel, attend=attend, features=[], diagnose=False, **SMALL)
    assert f"{place}: out-of-bounds access: read" in report, report
    assert f"of argument {argument}" in report, report


def test_append_writes_values_with_the_strides_of_the_keys():
    report = fault("append")
    assert "value_cache_ptr" in report or "append did not put value" in report, report
    assert "custom" in report, report


def test_append_ignores_the_head_stride_of_its_inputs():
    report = fault("append", features="strided_inputs", layout=NAMED_LAYOUTS)
    assert "transposed inputs" in report and "only with: strided inputs" in report, report


def test_unified_lets_in_a_nan_scale_from_left_of_the_window():
    report = fault("int8_per_token", poison="nan", **PER_TOKEN)
    assert "only with: NaN in memory that no query may see; a window" in report, report


def test_unified_fails_if_it_is_given_the_scales_of_k_for_v():
    def attend(q, cache, spec):
        return vllm_attention.unified(q, replace(cache, v_scales=cache.k_scales), spec)

    assert "out at head" in fault("fp8_per_token", attend=attend, diagnose=False, **PER_TOKEN)


def test_sparse_mla_fails_if_padding_names_a_slot():
    def attend(q, cache, spec):
        slots = cache.index_slots.clamp(min=0)
        return vllm_attention.sparse_mla(q, replace(cache, index_slots=slots), spec)

    assert "lse at head" in fault("sparse_mla", attend=attend, diagnose=False, **SHORT)
