"""The gate on hot loops, and the names that its rows are matched by."""

import pytest

from loop_gate import judge
from machine_code import shorten, toolchain


def row(**changes):
    figures = {"path": "500", "with_copies": "600", "size": "2000", "registers": "168"}
    return {"kernel": "k<1>", "arch": "sm_80", "toolchain": "ptxas 13.0.88"} | figures | changes


@pytest.mark.parametrize(("figure", "limit"), [("path", 505), ("with_copies", 606), ("size", 2020)])
def test_growth_fails_only_past_one_percent(figure, limit):
    assert judge([row()], [row(**{figure: str(limit)})]).failures == []
    (failure,) = judge([row()], [row(**{figure: str(limit + 1)})]).failures
    assert f"`k<1>` on sm_80: {figure} " in failure


def test_gains_and_registers_are_shown_and_pass():
    verdict = judge([row()], [row(path="400", registers="255")])
    assert verdict.failures == []
    assert "path 500 → 400" in verdict.notes[0] and "registers 168 → 255" in verdict.notes[1]


@pytest.mark.parametrize(
    ("old", "new"), [("ptxas 13.0.88", "ptxas 13.1.0"), ("unknown", "unknown")]
)
def test_nothing_is_gated_across_toolchains_and_it_says_so(old, new):
    verdict = judge([row(toolchain=old)], [row(toolchain=new, path="900")])
    assert (verdict.failures, verdict.gated) == ([], 0)
    assert any("Not gated" in note and new in note for note in verdict.notes)


def test_a_missing_row_fails_and_a_new_one_does_not():
    verdict = judge([row()], [row(arch="sm_90a")])
    assert verdict.failures == ["`k<1>` on sm_80 is missing"]
    assert verdict.notes == ["`k<1>` on sm_90a is new"]


def test_names_keep_their_template_arguments():
    name = "void a::(anonymous namespace)::f<a::B<__nv_bfloat16, 128u, (a::Kind)2, true> >(a::C)"
    assert shorten(name) == "f<B<bfloat16,128,2,true>>"


def test_the_toolchain_is_read_from_the_file(tmp_path):
    file = tmp_path / "a.cubin"
    file.write_bytes(b"ptxas\0Cuda compilation tools, release 13.0, V13.0.88\0")
    assert toolchain(file) == "ptxas 13.0.88"
    file.write_bytes(b"compressed")
    assert toolchain(file) == "unknown"
