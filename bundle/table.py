"""Sets attnlab's kernels beside PyTorch's back ends, from the files of one run of the bundle.

python3 table.py RESULTS/CARD    # writes RESULTS/CARD-table.md
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from sweep_rows import PointKey, Row, point_of, read_rows

OWN = ["cuda", "cuda-hopper"]
PEERS = ["cudnn", "flash", "flex"]
FILES = ["points", "hopper-points", "pytorch", "flex"]


def describe(row: Row) -> str:
    words = [f"{row['batch']} x"]
    if row["phase"] == "decode":
        words.append(f"{int(row['context']) + int(row['prompt']) + 1} keys")
    else:
        words.append(row["prompt"] + (f" after {row['context']}" if row["context"] != "0" else ""))
    if row["window"] != "none":
        words.append(f"window {row['window']}")
    dims = dict.fromkeys([row["head_dim"], row["v_dim"]])
    latent = " latent" if row.get("latent") == "true" else ""
    return (
        f"{' '.join(words)}, {row['q_heads']}/{row['kv_heads']} heads of {'/'.join(dims)}{latent}"
    )


def microseconds(row: Row | None) -> float | None:
    """Only a verified time on a GPU counts."""
    if row is None or row["status"] != "ok" or not row["time_us"] or row["hardware"] == "cpu":
        return None
    return float(row["time_us"])


def find_bandwidth(rows: list[Row]) -> tuple[float, str] | None:
    """GB/s, and what was measured."""
    for column, what in (
        ("copy_gb_per_s", "a copy on the device, counting bytes read and written"),
        ("peak_gb_per_s", "a plain read, since no copy was measured"),
    ):
        if rates := [float(row[column]) for row in rows if row.get(column)]:
            return max(rates), what
    return None


class Table:
    def __init__(self, rows: list[Row]) -> None:
        self.bandwidth = find_bandwidth(rows)
        self.points: dict[PointKey, dict[str, Row]] = {}
        for row in rows:
            self.points.setdefault(point_of(row), {})[row.get("backend") or row["kernel"]] = row
        self.notes: list[str] = []

    def note(self, text: str) -> str:
        if text not in self.notes:
            self.notes.append(text)
        return f"[{self.notes.index(text) + 1}]"

    def cell(self, row: Row | None, work: Row | None) -> str:
        if row is None:
            return "not run"
        if row["status"] != "ok":
            status = row["status"] if row["status"] == "skipped" else row["status"].upper()
            return f"{status} {self.note(row['reason'])}"
        time = microseconds(row)
        if time is None:
            return "not timed on a GPU"
        text = f"{time:.1f}"
        # One count of the work for all columns, so that rates differ only as the times do.
        flops, kv_bytes = (
            float((work or row)[rate]) * float((work or row)["time_us"])
            for rate in ("gflops", "gb_per_s")
        )
        if row["phase"] == "prefill":
            text += f" ({flops / time / 1e3:.0f})"
        elif self.bandwidth is not None:
            text += f" ({kv_bytes / time / self.bandwidth[0]:.0%})"
        if row["variant"] == "dense mask":
            text += " " + self.note("given a dense mask, which is not this back end at its best")
        return text

    def line(self, rows: dict[str, Row]) -> list[str]:
        timed = {name: time for name, row in rows.items() if (time := microseconds(row))}
        work = next((rows[name] for name in OWN + PEERS if name in timed), None)
        own, peers = ([timed[name] for name in side if name in timed] for side in (OWN, PEERS))
        speedup = f"{min(peers) / min(own):.2f}" if own and peers else ""
        cells = [self.cell(rows.get(name), work) for name in OWN + PEERS]
        return [describe(next(iter(rows.values()))), *cells, speedup]

    def markdown(self) -> str:
        share = "no bandwidth was measured"
        if self.bandwidth is not None:
            share = "the share of {:.0f} GB/s, which is {}".format(*self.bandwidth)
        lines = []
        for phase, rate in (("prefill", "TFLOP/s"), ("decode", share)):
            body = [self.line(rows) for key, rows in self.points.items() if key[0] == phase]
            header = [phase, *OWN, *PEERS, "speedup"]
            lines += [f"Microseconds; in brackets, {rate}.", ""]
            lines += [f"| {' | '.join(each)} |" for each in (header, ["---"] * len(header), *body)]
            lines.append("")
        lines += ["The speedup is the fastest back end's time over attnlab's fastest.", ""]
        lines += [f"{number}. {text}" for number, text in enumerate(self.notes, 1)]
        return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("prefix", help="what the names of the run's files start with")
    prefix = parser.parse_args().prefix
    paths = [Path(f"{prefix}-{name}.csv") for name in FILES]
    try:
        rows = [row for path in paths if path.exists() for row in read_rows(path)]
        if not rows:
            parser.exit(3, "no step has left rows for it\n")
        Path(f"{prefix}-table.md").write_text(Table(rows).markdown())
    except (OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
