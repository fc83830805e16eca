"""A release's scenario and results files are read whole, and mean what they did."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from interface import parse_rows, run, sweep

PROVENANCE = {"hardware", "toolchain", "commit"}


def read_rows(path):
    return parse_rows(Path(path).read_text())


def write_rows(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def cells(rows, columns):
    """These columns of each row, in an order that does not depend on that of the rows."""
    return sorted([(column, row[column]) for column in columns] for row in rows)


def assert_same(now, then, columns=None):
    assert cells(now, columns or then[0]) == cells(then, columns or then[0])


def heading(row):
    """The columns before the results: the schema, the phase and the axes."""
    return list(row)[: list(row).index("status")]


def sweep_into(output, release, *arguments):
    sweep(release / "scenarios", "-o", Path(output).resolve(), *arguments)


def test_scenario_gives_the_same_points(release):
    then = read_rows(release / "results/sweep.csv")
    sweep_into("now.csv", release)
    now = read_rows("now.csv")
    assert [column for column in now[0] if column in then[0]] == list(then[0])
    assert_same(now, then, [*heading(then[0]), "status", "flops", "kv_bytes", "seed"])
    # The margin leaves only the matching of rows to judge: the gates watch the figures.
    run("compare", release / "results/sweep.csv", "now.csv", "--margin", 1e9)


def test_emulated_scenario_fills_the_same_columns(release, emulator):
    then = read_rows(release / "results/emulator.csv")
    now = parse_rows(run("sweep", release / "scenarios/emulator.toml").stdout)
    assert_same(now, then, [*heading(then[0]), "status", "flops", "kv_bytes"])
    for new, old in zip(now, then, strict=True):
        assert [column for column in old if new[column]] == [col for col in old if old[col]]


@pytest.mark.parametrize("name", ["sweep", "emulator"])
def test_merge_keeps_every_cell(release, name):
    path = release / f"results/{name}.csv"
    assert_same(parse_rows(run("merge", path).stdout), read_rows(path))


@pytest.mark.parametrize(
    ("name", "column"),
    [("sweep", "cache_bytes"), ("sweep", "workspace_bytes"), ("emulator", "sectors_read")],
)
def test_compare_reads_the_figures(release, name, column):
    path = release / f"results/{name}.csv"
    run("compare", path, path)
    rows = read_rows(path)
    rows[0][column] = 2 * int(rows[0][column])
    write_rows("grown.csv", rows)
    assert re.search(rf"{column}.*\+100", run("compare", path, "grown.csv", status=1).stdout)


@pytest.mark.parametrize("name", ["sweep", "emulator", "shard-1", "replay", "dry-run"])
def test_report_holds_every_cell(release, name):
    path = release / f"results/{name}.csv"
    page = run("report", path).stdout
    data = re.search(r'type="application/json"[^>]*>(.*?)</script>', page, re.DOTALL)
    columns, *rows = json.loads(data[1])["rows"]
    assert_same([dict(zip(columns, row, strict=True)) for row in rows], read_rows(path))


def test_resume_keeps_finished_rows_and_runs_the_rest(release):
    then = read_rows(release / "results/sweep.csv")
    finished = [row for row in then if row["dtype"] != "f16"]
    assert 0 < len(finished) < len(then)
    write_rows("sweep.csv", finished)
    sweep_into("sweep.csv", release, "--resume")
    now = read_rows("sweep.csv")
    assert_same([row for row in now if row["dtype"] != "f16"], finished)
    assert_same(now, then, [*heading(then[0]), "status"])


def test_shards_merge(release):
    shards = sorted(release.glob("results/shard-*.csv"))
    then = [row for shard in shards for row in read_rows(shard)]
    columns = [column for column in then[0] if column not in ("sweep_id", "shard", "shard_rows")]
    assert_same(parse_rows(run("merge", *shards).stdout), then, columns)
    assert "2 of 2" in run("merge", shards[0], status=1).stderr


def test_a_sharded_sweep_can_be_finished_today(release):
    shutil.copy(release / "results/shard-1.csv", ".")
    for shard in (1, 2):
        sweep_into(f"shard-{shard}.csv", release, "--shard", f"{shard}/2", "--resume")
    assert_same(read_rows("shard-1.csv"), read_rows(release / "results/shard-1.csv"))
    then = read_rows(release / "results/sweep.csv")
    merged = parse_rows(run("merge", "shard-1.csv", "shard-2.csv").stdout)
    assert_same(merged, then, [*heading(then[0]), "status"])


def replay(release, *arguments):
    inputs = release / "scenarios/trace.csv", release / "scenarios/replay.toml"
    return parse_rows(run("replay", *inputs, *arguments).stdout)


def test_replay_gives_the_same_counts(release):
    then, now = read_rows(release / "results/replay.csv"), replay(release)
    assert [column for column in now[0] if column in then[0]] == list(then[0])
    counts = ["status", "requests", "completed", "refused", "prompt_tokens", "generated_tokens"]
    assert_same(now, then, [*heading(then[0]), *counts])


def test_dry_run_gives_the_same_rows(release):
    """Its clock runs on the scenario's costs alone, so even its times are exact."""
    then = read_rows(release / "results/dry-run.csv")
    columns = [column for column in then[0] if column not in PROVENANCE | {"time_model"}]
    assert_same(replay(release, "--dry-run"), then, columns)
