"""attnlab.as_tests, in a user's own run of pytest."""

import os
import re
import subprocess
import sys
from pathlib import Path

import attnlab
import numpy_attention

HEAD = """
from dataclasses import replace
import attnlab
from numpy_attention import attend

def too_wide(q, k, v, spec):
    return attend(q, k, v, replace(spec, window=spec.window and spec.window + 1))

def no_windows(q, k, v, spec):
    if spec.window:
        raise attnlab.Unsupported("no windows here")
    return attend(q, k, v, spec)
"""


def run_pytest(folder, line, *flags):
    """The outcomes by id, and all that was printed."""
    (folder / "test_mine.py").write_text(
        f"{HEAD}\ntest_it = attnlab.as_tests(attnlab.check, {line})"
    )
    paths = [Path(attnlab.__file__).parent.parent, Path(numpy_attention.__file__).parent]
    settings = {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    text = subprocess.run(
        [sys.executable, "-m", "pytest", "-v", "-p", "attnlab._pytest", *flags],
        cwd=folder,
        env=os.environ | settings,
        capture_output=True,
        text=True,
        check=False,
    ).stdout
    return dict(
        re.findall(r"^test_mine.py::test_it\[(.+?)\] (?:<- \S+ )?([A-Z]+)", text, re.MULTILINE)
    ), text


def test_each_group_is_a_test_and_right_code_passes_all(tmp_path):
    outcomes, text = run_pytest(tmp_path, "attend", "--attnlab-level=quick")
    groups = {
        each["group"] for each in attnlab.check(numpy_attention.attend, level="quick").results
    }
    assert outcomes == dict.fromkeys([*groups, "complete"], "PASSED"), text


def test_a_case_has_the_id_and_the_verdict_that_a_whole_check_gives_it(tmp_path):
    line = "too_wide, level='quick', xfail={'window-00[78]': 'known'}"
    outcomes, text = run_pytest(tmp_path, line, "--attnlab-each=case", "-k", "window-00")
    assert list(outcomes) == [f"window-00{number}" for number in range(1, 10)], text
    expected = {
        "window-001": "PASSED",
        "window-006": "FAILED",
        "window-007": "XPASS",
        "window-008": "XFAIL",
    }
    assert outcomes.items() >= expected.items()
    assert "smallest case" in text


def test_gaps_fail_unless_they_are_allowed(tmp_path):
    line = "no_windows, level='quick', max_len=100"
    outcomes, text = run_pytest(tmp_path, line)
    assert (outcomes["window"], outcomes["complete"]) == ("FAILED", "FAILED")
    assert "no windows here" in text and "gap max_len" in text
    outcomes, text = run_pytest(tmp_path, line + ", fail_on='skipped'")
    assert outcomes["complete"] == "FAILED", text
    outcomes, text = run_pytest(tmp_path, line + ", allow_gaps=['window', 'max_len']")
    assert set(outcomes.values()) == {"PASSED"}, text


def test_tests_may_stand_in_a_class_and_keep_the_settings_around_them():
    def attend(q, k, v, spec):
        kernels["newer"](grid=2, block=1, cluster=2)  # needs sm_90
        return numpy_attention.attend(q, k, v, spec)

    with attnlab.emulate(90) as gpu:
        kernels = gpu.load(".version 8.0 .target sm_80 .entry newer() { ret; }")

        class Tests:
            test = attnlab.as_tests(attnlab.check, attend, device="emulator", level="quick")

    Tests().test("window")
    assert gpu.counters["instructions"] > 0
