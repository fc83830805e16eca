"""A release's case files are read whole, and mean what they did."""

import json
import struct
from pathlib import Path

import numpy as np
from interface import run


def read_results(path):
    """The float64 tensors of a safetensors file."""
    data = Path(path).read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    header, body = json.loads(data[8 : 8 + length]), data[8 + length :]
    header.pop("__metadata__", None)
    assert {entry["dtype"] for entry in header.values()} == {"F64"}
    return {
        name: np.frombuffer(body[slice(*entry["data_offsets"])]).reshape(entry["shape"])
        for name, entry in header.items()
    }


def cases_with_results(release):
    results = sorted(release.glob("*/*.out.safetensors"))
    assert len(results) > 10
    return [(path.with_name(path.name.replace(".out", "")), path) for path in results]


def test_attend_gives_the_same_values(release):
    for case, results in cases_with_results(release):
        run("attend", case, "-o", "now.safetensors")
        now, then = read_results("now.safetensors"), read_results(results)
        for name in ("out", "lse"):
            assert now[name].shape == then[name].shape, case.name
            np.testing.assert_allclose(now[name], then[name], 1e-12, 1e-12, err_msg=case.name)


def test_check_passes_the_results_beside_the_cases(release):
    run("check", release / "exported", "--json", "report.json", "--fail-on", "skipped")
    counts = json.loads(Path("report.json").read_text())["counts"]
    assert counts["pass"] == len(list(release.glob("exported/*.out.safetensors")))


def test_check_judges_the_results_inside_a_case(release):
    run("check", release / "judged/right-results.safetensors")
    assert "lse" in run("check", release / "judged/wrong-lse.safetensors", status=1).stdout


def test_a_saved_failure_is_still_named(release):
    """The release's check saved it, from the C example with the + 1 left out of its window."""
    case = release / "judged/saved-failure.safetensors"
    assert "the window is one key too wide" in run("check", case, status=1).stdout
    run("check", case, "--kernel", "cpu")
