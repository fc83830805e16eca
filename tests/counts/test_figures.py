"""The figures of the table of counts, on launches that can be worked out by hand."""

import csv
from pathlib import Path

import pytest

from figures import Launch, figures, resident_blocks, table
from hot_loop import HotLoop
from points import POINTS, Point

ROOT = Path(__file__).parents[2]
LOOP = HotLoop(path=400, with_copies=500, size=900, matrix=256, path_matrix=256, products=256)


def launch(sectors_read, mma_instructions):
    return Launch("k", 66, 128, 65536, 1000, sectors_read, mma_instructions)


def test_visible_pairs_follow_the_mask():
    assert Point(2, 1, batch=3, queries=4, keys=4).visible_pairs == 6 * (1 + 2 + 3 + 4)
    assert Point(1, 1, batch=1, queries=4, keys=4, window=2).visible_pairs == 1 + 2 + 2 + 2
    assert Point(1, 1, batch=1, queries=1, keys=9).visible_pairs == 9


def test_a_decode_that_fills_a_quarter_of_its_rows():
    point = Point(4, 1, batch=1, queries=1, keys=1024)
    inputs = (4 + 2 * 1024) * 128 * 2 // 32
    found = figures(point, [launch(inputs, 2048), launch(inputs // 2, 0)], LOOP, registers=255)
    assert (found["read_over_inputs"], found["useful_pct"]) == ("1.50", "25.0")
    assert (found["blocks_per_multiprocessor"], found["resident_blocks"]) == ("0.50", "2")
    assert found["useful_tile_instructions"] == str(4 * 8 * 500)
    assert "| 3,200 to 4,000 |" in table([found | {"point": "p", "kernel": "k"}])


def test_two_launches_that_multiply_are_refused():
    with pytest.raises(ValueError, match="one launch"):
        figures(POINTS["prefill 1k"], [launch(1, 1), launch(1, 1)], LOOP, registers=32)


@pytest.mark.parametrize(
    ("threads", "registers", "shared_bytes", "blocks"),
    [(32, 16, 0, 32), (1024, 16, 0, 2), (128, 81, 0, 5), (128, 32, 76800, 3), (128, 32, 76801, 2)],
)
def test_the_scarcest_resource_limits_the_blocks(threads, registers, shared_bytes, blocks):
    assert resident_blocks(threads, registers, shared_bytes) == blocks


def test_the_page_shows_the_results_file():
    rows = list(csv.DictReader((ROOT / "results/counts.csv").read_text("utf-8").splitlines()))
    assert table(rows) in (ROOT / "docs/counts.md").read_text("utf-8")
