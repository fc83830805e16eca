import csv
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

import attnlab
from attnlab._clocks import time_by_events
from numpy_attention import append_paged, attend, attend_paged

POINT = {"q_heads": 4, "kv_heads": 2, "head_dim": 16, "window": 8, "batch": 2, "prompt": 20}


def test_our_kernel_is_swept_into_a_file(tmp_path):
    rows = attnlab.sweep(**POINT, chunk=[4, 16], repeats=2, output=tmp_path / "x.csv")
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


def test_a_function_that_spoils_its_inputs_gets_no_time():
    def scale_in_place(q, k, v, spec):
        q *= 2
        return attend(q / 2, k, v, spec)

    row, _ = attnlab.sweep(scale_in_place, **POINT, dtype="f32")
    assert row["status"] == "wrong"
    assert "not when called again" in row["reason"]


def test_axes_of_the_users_are_ranked_on_a_scripted_clock(monkeypatch, tmp_path):
    spent = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum(spent))

    def kernel(q, k, v, spec, *, BLOCK_M, tile):
        spent.append(BLOCK_M * tile[0])
        return attend(q, k, v, spec)

    path = tmp_path / "x.csv"
    rows = attnlab.sweep(kernel, **POINT, BLOCK_M=[64, 16], tile=[(1, 2), (1, 3)], output=path)
    assert [(row["BLOCK_M"], row["standing"], float(row["slowdown"])) for row in rows[::2]] == [
        ("64", "slower", 4),
        ("64", "slower", 4),
        ("16", "best", 1),
        ("16", "tied", 1),
    ]
    assert rows[0]["tuning"] == "BLOCK_M=64;tile=(1 2)"
    with open(path, newline="") as file:
        assert list(csv.DictReader(file)) == rows


def test_each_paged_function_gets_the_axes_that_it_takes(caplog):
    seen = set()

    def append(k, v, cache, warps):
        seen.add(warps)
        append_paged(k, v, cache)

    rows = attnlab.sweep(attend=attend_paged, append=append, **POINT, warps=[2, 4], repeats=1)
    assert seen == {2, 4}
    assert {(row["status"], row["repeats"]) for row in rows} == {("ok", "1")}
    assert "too few rounds to tell" in caplog.text


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"chunck": 4}, "did you mean 'chunk'"),
        ({"resume": True}, "resume"),
        ({"status": 1}, "needs another name"),
        ({"block": []}, "block has no values"),
        ({"block": [1, "1"]}, "both written as '1'"),
        ({"repeats": 0}, "repeats"),
    ],
)
def test_bad_axes_are_named(keywords, complaint):
    with pytest.raises(ValueError, match=complaint):
        attnlab.sweep(lambda *inputs, **_: attend(*inputs), **POINT, **keywords)


@pytest.mark.parametrize(("other_stream", "expected"), [(0, 0.002), (0.5, 0.502)])
def test_events_time_a_call_and_other_streams_are_waited_for(monkeypatch, other_stream, expected):
    log = []
    monkeypatch.setattr(time, "perf_counter", lambda: other_stream * log.count("wait"))
    event = SimpleNamespace(
        record=lambda: log.append("record"), synchronize=lambda: None, elapsed_time=lambda _: 2.0
    )
    cuda = SimpleNamespace(Event=lambda **_: event, synchronize=lambda: log.append("wait"))
    assert time_by_events(cuda, lambda: log.append("call"))[1] == pytest.approx(expected)
    assert log == ["wait", "record", "call", "record", "wait"]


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
