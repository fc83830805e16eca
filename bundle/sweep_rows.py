"""The prefill and decode rows of a sweep's CSV, and what tells their points apart."""

from __future__ import annotations

import csv
from pathlib import Path

Row = dict[str, str]
PointKey = tuple[str, ...]

POINT_COLUMNS = ["phase", "dtype", "q_heads", "kv_heads", "head_dim", "window"]
POINT_COLUMNS += ["batch", "context", "prompt", "chunk", "decode"]
# Files of release 0.1.0 may lack these.
LATER_POINT_COLUMNS = ["v_dim", "latent"]


def point_of(row: Row) -> PointKey:
    return tuple(row.get(column, "") for column in POINT_COLUMNS + LATER_POINT_COLUMNS)


def read_rows(path: Path) -> list[Row]:
    """A last row that was cut short, as by a time limit, is left out."""
    with path.open(newline="") as file:
        reader = csv.DictReader(file)
        for column in [*POINT_COLUMNS, "time_us"]:
            if reader.fieldnames is not None and column not in reader.fieldnames:
                raise ValueError(f"{path} is not a sweep's CSV: it has no column {column}")
        whole = (row for row in reader if None not in row.values())
        return [row for row in whole if row["phase"] in ("prefill", "decode")]
