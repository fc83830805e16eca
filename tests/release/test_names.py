"""Every released subcommand, flag, preset and Python name is still there."""

import json
import runpy

import numpy as np
import pytest
from interface import command_facts, python_facts, run

import attnlab


def required(facts):
    return {fact for fact in facts if fact.endswith("(required)")}


def test_subcommands_and_flags(release):
    for line in (release / "commands.txt").read_text().splitlines():
        command, facts = line.split(": ")
        then, now = set(facts.split(", ")), set(command_facts(command))
        # A released name may become optional, but no name may become required.
        now |= {f"{fact} (required)" for fact in now} & then
        assert then - now == set(), command
        assert required(now) - then == set(), command
    assert attnlab.__version__ in run("--version").stdout


def listing(text):
    return {words[0]: set(words[1:]) for words in map(str.split, text.splitlines()[1:]) if words}


def test_model_presets(release):
    now = listing(run("list", "models").stdout)
    for name, settings in listing((release / "models.txt").read_text()).items():
        assert settings <= now[name], name


def test_shipped_scenarios(release):
    then = listing((release / "scenarios.txt").read_text())
    assert then.keys() <= listing(run("list", "scenarios").stdout).keys()


def test_python_names_signatures_and_fields(release):
    then, now = set((release / "python.txt").read_text().splitlines()), python_facts()
    # A released parameter may get a default.
    optional = {fact.partition("=")[0] + " (required)" for fact in now if "=" in fact}
    assert then - set(now) - optional == set()
    callables = {fact.split(":")[0] for fact in then}
    assert {fact for fact in required(now) - then if fact.split(":")[0] in callables} == set()


def test_the_numpy_examples_code_passes_quick_checks(release):
    names = runpy.run_path(str(release / "examples/numpy_attention.py"))
    paged = {"attend": names["attend_paged"], "append": names["append_paged"]}
    assert attnlab.check(names["attend"], level="quick").ok
    assert attnlab.check_mask(names["window_mask"], level="quick").ok
    assert attnlab.check_paged(**paged, level="quick").ok
    assert attnlab.check_cache(names["Cache"], level="quick").ok


@pytest.mark.long
def test_numpy_example(release):
    names = runpy.run_path(str(release / "examples/numpy_attention.py"), run_name="__main__")
    assert names["report"].ok  # the last of four, each of which the example asserts


@pytest.mark.parametrize("selection", [{"only": ["window"]}, {"fuzz": 0.01}])
def test_options_that_no_signature_shows(release, selection):
    attend = runpy.run_path(str(release / "examples/numpy_attention.py"))["attend"]
    report = attnlab.check(
        lambda q, k, v, spec: attend(q, k, v, spec) + 1,
        framework="numpy",
        device=None,
        dtype=["f32"],
        features=["sink_tokens"],
        head_dims=[8],
        max_len=6,
        level="standard",
        seed=1,
        strict=True,
        poison="zero",
        save="failures",
        q_heads=2,
        kv_heads=1,
        **selection,
    )
    assert not report.ok and report.passed == 0 and report.wrong > 0
    keys = {"name", "group", "case", "verdict", "error_ratio", "message", "details"}
    assert keys <= report.results[0].keys()
    assert json.loads(report.json)["counts"]["wrong"] == report.wrong
    q, _, _, spec = next(iter(report.cases.values()))
    assert isinstance(q, np.ndarray) and isinstance(spec, attnlab.Spec)
