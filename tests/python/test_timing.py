import csv
import time
from dataclasses import replace

import pytest

import attnlab
from numpy_attention import append_paged, attend, attend_paged

POINT = {"q_heads": 4, "kv_heads": 2, "head_dim": 16, "window": 8, "batch": 2, "prompt": 20}


def test_our_kernel_is_swept_into_a_file(tmp_path):
    rows = attnlab.sweep(**POINT, chunk=[4, 16], output=tmp_path / "x.csv")
    assert [row["chunk"] for row in rows if row["phase"] == "prefill"] == ["4", "16"]
    with open(tmp_path / "x.csv", newline="") as file:
        assert list(csv.DictReader(file)) == rows


@pytest.mark.parametrize(
    ("functions", "append"),
    [
        ({"fn": attend}, "skipped"),
        ({"attend": attend_paged, "append": append_paged}, "ok"),
    ],
)
def test_functions_are_verified_and_timed(functions, append):
    rows = attnlab.sweep(**functions, **POINT, decode=2, layout="fused")
    statuses = {row["phase"]: row["status"] for row in rows}
    assert statuses == {"prefill": "ok", "decode": "ok", "append": append}
    assert all(float(row["time_us"]) > 0 for row in rows if row["status"] == "ok")


def test_a_wrong_function_gets_no_time():
    row, _ = attnlab.sweep(lambda q, k, v, spec: attend(q, k, v, replace(spec, window=9)), **POINT)
    assert (row["status"], row["time_us"]) == ("wrong", "")


@pytest.mark.parametrize(
    ("cost", "verdict"), [(1.3, "regressed"), (1.0, "within margin"), (0.7, "improved")]
)
def test_paired_timing_on_a_scripted_clock(monkeypatch, cost, verdict):
    spent = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum(spent))
    timing = attnlab.time_paired(
        lambda: spent.append(1 if spent else 50), lambda: spent.append(cost)
    )
    assert (timing.verdict, timing.ratio) == (verdict, pytest.approx(cost))
