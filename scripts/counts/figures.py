"""The figures that follow from a run's launches and its kernel's hot loop, and their table."""

from dataclasses import dataclass

from hot_loop import HotLoop
from points import DIM, Point

MULTIPROCESSORS = 132
PRODUCTS_FOR_A_SCORE = 2 * DIM / (16 * 8 * 16)
"""In m16n8k16 instructions: the score's share of Q·K and of P·V."""

Row = dict[str, str]


@dataclass(frozen=True)
class Launch:
    """A line of the emulator's log."""

    kernel: str
    blocks: int
    threads: int
    shared_bytes: int
    instructions: int
    sectors_read: int
    mma_instructions: int


def resident_blocks(threads: int, registers: int, shared_bytes: int) -> int:
    """On an H100. A warp gets registers in units of 256, from a quarter of the multiprocessor's."""

    def round_up(number: int, unit: int) -> int:
        return -(-number // unit) * unit

    warps = round_up(threads, 32) // 32
    warps_with_registers = 4 * (16384 // round_up(32 * registers, 256))
    with_shared = 228 * 1024 // round_up(shared_bytes + 1024, 128)
    return min(32, 64 // warps, warps_with_registers // warps, with_shared)


def main_launch(launches: list[Launch]) -> Launch:
    multiplying = [launch for launch in launches if launch.mma_instructions]
    if len(multiplying) != 1:
        raise ValueError(f"expected one launch with matrix instructions, got {multiplying}")
    return multiplying[0]


def figures(point: Point, launches: list[Launch], loop: HotLoop, registers: int) -> Row:
    main = main_launch(launches)
    sectors = sum(launch.sectors_read for launch in launches)
    q_and_kv = point.queries * point.q_heads + 2 * point.keys * point.kv_heads
    rounds_for_a_tile = 128 * 128 * PRODUCTS_FOR_A_SCORE / loop.products
    useful = point.visible_pairs * PRODUCTS_FOR_A_SCORE / main.mma_instructions
    found = {
        "launches": len(launches),
        "sectors_read": sectors,
        "read_over_inputs": f"{32 * sectors / (point.batch * q_and_kv * DIM * 2):.2f}",
        "mma_instructions": main.mma_instructions,
        "useful_pct": f"{100 * useful:.1f}",
        "blocks": main.blocks,
        "blocks_per_multiprocessor": f"{main.blocks / MULTIPROCESSORS:.2f}",
        "resident_blocks": resident_blocks(main.threads, registers, main.shared_bytes),
        "threads": main.threads,
        "registers": registers,
        "shared_bytes": main.shared_bytes,
        "tile_instructions": round(loop.path * rounds_for_a_tile),
        "tile_instructions_with_copies": round(loop.with_copies * rounds_for_a_tile),
        "useful_tile_instructions": round(loop.with_copies * rounds_for_a_tile / useful),
        "ptx_instructions": sum(launch.instructions for launch in launches),
    }
    return {name: str(figure) for name, figure in found.items()}


def table(rows: list[Row]) -> str:
    heading = (
        "| point | kernel | sectors read | over the inputs | useful matrix work "
        "| blocks over 132 | resident | instructions for a tile | for a useful tile |"
    )
    lines = [heading, "|---|---|--:|--:|--:|--:|--:|--:|--:|"]
    for before, row in zip([{}, *rows], rows):
        tile = {int(row["tile_instructions"]), int(row["tile_instructions_with_copies"])}
        cells = [
            "" if before.get("point") == row["point"] else row["point"],
            row["kernel"],
            f"{int(row['sectors_read']):,}",
            row["read_over_inputs"],
            row["useful_pct"] + "%",
            row["blocks_per_multiprocessor"],
            row["resident_blocks"],
            " to ".join(f"{count:,}" for count in sorted(tile)),
            f"{int(row['useful_tile_instructions']):,}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"
