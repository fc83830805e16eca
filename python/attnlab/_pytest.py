"""Checks as pytest's tests. This module is also the plugin, which adds two flags."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from attnlab._emulator import surrounding
from attnlab._options import to_names
from attnlab._report import Report

_DESIGN = "complete"
"""The test of the gaps that belong to no group."""
_flags: dict[str, str | None] = {"level": None, "each": None}


def pytest_addoption(parser: Any) -> None:
    group = parser.getgroup("attnlab")
    group.addoption(
        "--attnlab-level",
        choices=("quick", "standard", "thorough"),
        help="the level of every attnlab.as_tests",
    )
    group.addoption(
        "--attnlab-each", choices=("group", "case"), help="what becomes a test in attnlab.as_tests"
    )


def pytest_configure(config: Any) -> None:
    _flags.update({name: config.getoption(f"attnlab_{name}") for name in _flags})


def _parameters(
    groups: Mapping[str, str], xfail: Mapping[str, str], is_strict: bool
) -> Iterator[Any]:
    import pytest

    for name, group in groups.items():
        patterns = [each for each in xfail if fnmatchcase(name, each) or fnmatchcase(group, each)]
        # A pattern may take in tests that pass, as may the name of a group that runs case by case.
        marks = [
            pytest.mark.xfail(reason=xfail[each], strict=is_strict and each == name)
            for each in patterns
        ]
        yield pytest.param(name, id=name, marks=marks)


def as_tests(
    check: Callable[..., Report],
    /,
    *subject: Any,
    each: str = "group",
    xfail: Mapping[str, str] | None = None,
    **options: Any,
) -> Callable[[str], None]:
    """Makes a test of each group, or each case, of check(*subject, **options).

        test_attend = attnlab.as_tests(attnlab.check, attend, dtype="bf16")

    The ids are the names of the groups or cases, and "complete" for the gaps that belong to none.
    A gap fails its test unless allow_gaps names it. xfail gives reasons by id, group or pattern.
    """
    import pytest

    if each not in ("group", "case"):
        raise ValueError(f"each must be 'group' or 'case', got {each!r}")
    if "fuzz" in options:
        raise TypeError("fuzz has no stable cases: call the check within a test of your own")
    field = "group" if (_flags["each"] or each) == "group" else "name"
    if _flags["level"]:
        options["level"] = _flags["level"]
    options.setdefault("progress", False)
    if fail_on := to_names(options.get("fail_on", "incomplete")):
        options["fail_on"] = [*fail_on, "incomplete"]
    allowed = to_names(options.pop("allow_gaps", ()))
    design = check(*subject, **options, allow_gaps=allowed, _only_lists=True)
    groups = {result[field]: result["group"] for result in design.results} | {_DESIGN: _DESIGN}
    options.pop("only", None)
    allowed.append("only")
    settings = surrounding() or contextlib.nullcontext()

    @pytest.mark.parametrize("name", list(_parameters(groups, xfail or {}, not _flags["level"])))
    def test(name: str) -> None:
        if name == _DESIGN:
            if not design.ok:
                lines = (f"gap {gap}: {reason}" for gap, reason in design.gaps.items())
                pytest.fail("\n".join(lines) or "the suite has no case", pytrace=False)
            return
        with settings:
            report = check(*subject, **options, allow_gaps=allowed, only=[name])
        if report.skipped == len(report.results) and (report.complete or not options["fail_on"]):
            pytest.skip(report.results[0]["message"])
        if not report.ok:
            pytest.fail(str(report), pytrace=False)

    return staticmethod(test)  # so that it may stand in a class too
