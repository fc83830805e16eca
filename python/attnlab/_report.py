import json
from collections.abc import Mapping
from typing import Any

from attnlab._arrays import Array
from attnlab._emulator import Coverage
from attnlab._spec import Spec


class Report(str):
    """What a check found. It is its own text, so that `assert report.ok, report` prints in full."""

    __module__ = "attnlab"

    ok: bool
    """Something was checked, and nothing failed."""
    complete: bool
    """There is no gap, but for those that are allowed."""
    gaps: dict[str, str]
    """What was declared or belongs to the level, yet was never judged: the reason, by name."""
    allowed_gaps: dict[str, str]
    """Likewise, those that allow_gaps names."""
    passed: int
    imprecise: int
    wrong: int
    skipped: int
    results: list[dict[str, Any]]
    """Every case, with its name, group, case, verdict, error_ratio, message and details."""
    cases: Mapping[str, tuple[Array, Array, Array, Spec]]
    """By name, the smallest (q, k, v, spec) of each diagnosed failure that has one sequence."""
    coverage: Coverage | None
    """On the emulator, what the cases reached of the kernels' code."""
    json: str
    junit: str

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return str(self)


def make_report(
    text: str, as_json: str, junit: str, cases: Mapping[str, tuple[Array, Array, Array, Spec]]
) -> Report:
    data = json.loads(as_json)
    report = Report(text)
    report.ok, report.results = data["ok"], data["results"]
    report.complete, report.gaps, report.allowed_gaps = data["complete"], {}, {}
    for gap in data["gaps"]:
        (report.allowed_gaps if gap["allowed"] else report.gaps)[gap["name"]] = gap["reason"]
    report.passed, report.imprecise, report.wrong, report.skipped = (
        data["counts"][verdict] for verdict in ("pass", "imprecise", "wrong", "skipped")
    )
    report.coverage = Coverage(**data["coverage"]) if "coverage" in data else None
    report.cases, report.json, report.junit = cases, as_json, junit
    return report
