"""The search for a kernel's hot loop, on listings small enough to count by eye."""

import pytest

from hot_loop import HotLoop, hot_loop
from machine_code import parse_instructions

MMA = "HMMA.16816.F32.BF16 R4, R8, R12, R4"
COPY = "LDGSTS.E.BYPASS.128 [R3], [R4.64]"


def loop_of(program):
    """Instructions are separated by `;`, and may have a `label:` that a branch names."""
    lines = [line.strip().rpartition(": ") for line in program.split(";")]
    addresses = {label: hex(16 * i) for i, (label, _, _) in enumerate(lines) if label}
    listing = "".join(
        f"  /*{16 * i:04x}*/  {' '.join(addresses.get(word, word) for word in text.split())} ;\n"
        for i, (_, _, text) in enumerate(lines)
    )
    return hot_loop(parse_instructions(listing))


def test_a_plain_loop_is_counted_whole():
    loop = loop_of(f"MOV; top: {MMA}; FADD; {MMA}; @P0 BRA top; EXIT")
    assert loop == HotLoop(path=4, with_copies=4, size=4, matrix=2, path_matrix=2, products=2)


@pytest.mark.parametrize("program", [f"{MMA}; EXIT", f"{MMA}; top: FADD; @P0 BRA top; EXIT"])
def test_there_is_none_without_a_matrix_instruction_in_a_loop(program):
    assert loop_of(program) is None


def test_optional_work_is_skipped():
    loop = loop_of(f"top: {MMA}; @P1 BRA on; FMUL; FMUL; on: {MMA}; @P0 BRA top; EXIT")
    assert (loop.path, loop.size) == (4, 6)


def test_the_shorter_side_of_a_choice_is_taken():
    loop = loop_of(
        f"top: @P1 BRA b; FMUL; FMUL; FMUL; BRA on; b: FADD; on: {MMA}; @P0 BRA top; EXIT"
    )
    assert (loop.path, loop.size) == (4, 8)


def test_a_branch_around_the_products_is_not_taken():
    loop = loop_of(f"top: BAR; @P1 BRA idle; {MMA}; FADD; idle: @P0 BRA top; EXIT")
    assert (loop.path, loop.path_matrix) == (5, 1)


def test_the_loop_over_tasks_is_not_the_hot_one():
    loop = loop_of(f"task: LDG; {MMA}; top: {MMA}; @P0 BRA top; STG; @P1 BRA task; EXIT")
    assert (loop.path, loop.size, loop.matrix) == (2, 2, 1)


def test_an_inner_loop_without_products_is_run_once():
    loop = loop_of(f"top: MOV; widen: PRMT; @P1 BRA widen; {MMA}; @P0 BRA top; EXIT")
    assert (loop.path, loop.size) == (5, 5)


def test_a_spin_loop_at_the_top_or_after_the_exit_belongs_to_the_loop():
    assert loop_of(f"top: SYNCS; @!P1 BRA top; {MMA}; @P0 BRA top; EXIT").path == 4
    loop = loop_of(
        f"top: SYNCS; @!P1 BRA spin; on: {MMA}; @P0 BRA top; EXIT; spin: SYNCS; @!P1 BRA spin; BRA on"
    )
    assert (loop.path, loop.size) == (4, 7)


def test_a_producers_loop_and_a_rare_epilogue_are_left_out():
    loop = loop_of(
        "@P2 BRA top; load: UTMALDG; @P0 BRA load; EXIT;"
        f"top: {MMA}; @P0 BRA top; STG; STG; @P1 EXIT; BRA top"
    )
    assert (loop.path, loop.size) == (2, 6)


def test_of_two_loops_the_leaner_is_taken():
    loop = loop_of(
        f"masked: {MMA}; FSEL; @P0 BRA masked; plain: {MMA}; {MMA}; FADD; @P0 BRA plain; EXIT"
    )
    assert (loop.path, loop.products) == (4, 2)


def test_products_that_exclude_each_other_are_not_added_up():
    loop = loop_of(f"top: @P1 BRA b; {MMA}; FSEL; BRA on; b: {MMA}; on: @P0 BRA top; EXIT")
    assert (loop.path, loop.matrix, loop.path_matrix) == (3, 2, 1)


def test_copies_that_a_branch_can_skip_are_counted_apart():
    loop = loop_of(f"top: {MMA}; @P1 BRA last; IADD3; {COPY}; last: @P0 BRA top; EXIT")
    assert (loop.path, loop.with_copies) == (3, 5)


@pytest.mark.parametrize(
    "branch", ["BRA P1, on", "BRA.U !UP0, on", "BRA.DIV UR4, on", "@!PT BRA on"]
)
def test_a_condition_may_be_an_operand(branch):
    assert loop_of(f"top: {branch}; {MMA}; on: @P0 BRA top; EXIT").path == 3


def test_a_call_costs_its_function():
    loop = loop_of(
        f"top: {MMA}; CALL.REL.NOINC divide; @P0 BRA top; EXIT;"
        "divide: @P0 BRA done; MUFU; done: RET.REL.NODEC R2 0x0"
    )
    assert loop.path == 5


def test_a_call_that_never_returns_is_a_branch():
    loop = loop_of(f"top: {MMA}; @P0 CALL.REL.NOINC out; BRA top; out: STG; EXIT")
    assert (loop.path, loop.size) == (3, 3)


@pytest.mark.parametrize(
    ("instruction", "products"),
    [("HGMMA.64x128x16.F32.BF16 R24, gdesc[UR4], R24", 16), ("HMMA.1688.F32 R4, R8, R12, R4", 0.5)],
)
def test_products_are_those_of_one_warp_in_units_of_m16n8k16(instruction, products):
    commit = "HGMMA.64x8x16.F16 RZ, gdesc[URZ], RZ, !UPT, gsb0"
    loop = loop_of(f"top: {instruction}; {commit}; @P0 BRA top; EXIT")
    assert (loop.matrix, loop.products) == (1, products)


def test_a_jump_through_a_table_is_refused():
    with pytest.raises(ValueError, match="BRX"):
        loop_of(f"top: {MMA}; BRX R2 -0x20; @P0 BRA top; EXIT")
