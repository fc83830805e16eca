"""Compares two files of loops.py, and prints the verdict in Markdown. A failure exits with 1."""

import argparse
import csv
import sys
from dataclasses import dataclass, field
from pathlib import Path

MARGIN_PERCENT = 1
GATED = ("path", "with_copies", "size")
SHOWN = ("products", "registers")

Row = dict[str, str]


@dataclass
class Verdict:
    gated: int = 0
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def by_name(rows: list[Row]) -> dict[str, Row]:
    return {f"`{row['kernel']}` on {row['arch']}": row for row in rows}


def judge(baseline: list[Row], candidate: list[Row]) -> Verdict:
    verdict, olds, news = Verdict(), by_name(baseline), by_name(candidate)
    not_gated = set()
    for name, old in olds.items():
        if not (new := news.get(name)):
            verdict.failures.append(f"{name} is missing")
            continue
        if old["toolchain"] != new["toolchain"] or new["toolchain"] == "unknown":
            not_gated.add(
                "Not gated, since counts compare only within one known toolchain: "
                f"the baseline's is {old['toolchain']}, and this build's is {new['toolchain']}"
            )
            continue
        verdict.gated += 1
        for figure in GATED + SHOWN:
            if old.get(figure) != new.get(figure):
                grew = 100 * float(new[figure]) > (100 + MARGIN_PERCENT) * float(old[figure])
                lines = verdict.failures if grew and figure in GATED else verdict.notes
                lines.append(f"{name}: {figure} {old[figure]} → {new[figure]}")
    verdict.notes += sorted(not_gated) + [f"{name} is new" for name in news if name not in olds]
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("candidate", type=Path)
    files = vars(parser.parse_args()).values()
    baseline, candidate = (list(csv.DictReader(file.read_text().splitlines())) for file in files)
    verdict = judge(baseline, candidate)
    outcome = "FAILED" if verdict.failures else "passed" if verdict.gated else "not gated"
    print(f"### Hot loops: {outcome}\n")
    print(f"{verdict.gated} of {len(baseline)} loops were held to {MARGIN_PERCENT}% of growth.\n")
    for line in [f"**{failure}**" for failure in verdict.failures] + verdict.notes:
        print(f"- {line}")
    print()
    return bool(verdict.failures)


if __name__ == "__main__":
    sys.exit(main())
