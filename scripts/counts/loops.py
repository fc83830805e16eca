"""Counts the instructions in the hot loop of each kernel of a cubin, object file or library."""

import argparse
import csv
import sys
from dataclasses import asdict, fields
from pathlib import Path

from hot_loop import HotLoop, hot_loop
from machine_code import read_kernels, toolchain

COLUMNS = ["kernel", "arch", *(field.name for field in fields(HotLoop)), "registers", "toolchain"]


def count_loops(file: Path, only: str) -> list[dict[str, str]]:
    rows = []
    kernels = read_kernels(file, only)
    made_by = toolchain(file)
    for kernel in sorted(kernels, key=lambda kernel: (kernel.name, kernel.arch)):
        try:
            loop = hot_loop(kernel.instructions)
        except ValueError as error:
            raise ValueError(f"{kernel.name}: {error}") from error
        if loop:
            figures = [f"{figure:g}" for figure in (*asdict(loop).values(), kernel.registers)]
            rows.append(dict(zip(COLUMNS, [kernel.name, kernel.arch, *figures, made_by])))
    if not rows:
        raise ValueError(f"none of {len(kernels)} kernels has a loop with matrix instructions")
    return rows


def print_rows(rows: list[dict[str, str]]) -> None:
    columns = COLUMNS[1:-1]
    print(*columns, "kernel", sep="  ")
    for row in rows:
        print(*(row[column].rjust(len(column)) for column in columns), row["kernel"], sep="  ")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--only", default="", metavar="REGEX", help="searched in 'KERNEL ARCH'")
    parser.add_argument("-o", dest="output", type=Path, metavar="CSV")
    arguments = parser.parse_args()
    try:
        rows = count_loops(arguments.file, arguments.only)
    except (ValueError, OSError) as error:
        print(f"{arguments.file}: {error}", file=sys.stderr)
        return 2
    if not arguments.output:
        print_rows(rows)
        return 0
    with arguments.output.open("w", newline="") as output:
        writer = csv.DictWriter(output, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
