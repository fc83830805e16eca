"""Compiled Triton kernels on the emulator."""

import os
import re
import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import attnlab
import triton_attention


@pytest.fixture(scope="module", autouse=True)
def cache_of_this_checkout(pytestconfig):
    """A cached kernel keeps the path that it was first compiled from."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(pytestconfig.rootpath / "build/triton-cache"))
        yield


def line_of(text):
    with open(__file__) as source:
        return next(number for number, line in enumerate(source, 1) if line.rstrip().endswith(text))


@triton.jit
def scale(x, out, n, factor, BLOCK: tl.constexpr, SLACK: tl.constexpr = 0):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, at < n + SLACK)  # the load
    tl.store(out + at, values * factor, at < n)


@pytest.mark.parametrize("arch", [75, 80, 86, 89, 90])
def test_a_kernel_works_in_place_on_each_card(arch):
    x, out = torch.randn(1008), torch.zeros(1008)
    with attnlab.emulate(arch) as gpu:
        scale[(4,)](x, out, 1008, 2.5, BLOCK=256)
        scale[(0,)](x, out, 0, 2.5, BLOCK=256)
        assert torch.cuda.get_device_capability(x.device) == divmod(arch, 10)
    assert torch.equal(out, 2.5 * x)
    assert gpu.counters["sectors_written"] == 1008 * 4 // 32
    assert gpu.coverage.instructions_reached == gpu.coverage.instructions > 0
    assert triton.runtime.driver._active is None


def test_an_overrun_into_the_next_view_names_its_line_and_argument():
    x, out = torch.ones(2, 100)[0], torch.zeros(100)
    place = f"test_triton.py:{line_of('# the load')}"
    with attnlab.emulate(), pytest.raises(attnlab.DeviceFault) as caught:
        scale[(1,)](x, out, 100, 2.0, BLOCK=128, SLACK=1)
    assert str(caught.value).startswith(f"{place}: out-of-bounds access: ")
    assert "element 100 of argument x" in str(caught.value)
    for options in ({"allow": place}, {"bounds": "storage"}):
        with attnlab.emulate(**options):
            scale[(1,)](x, out.zero_(), 100, 2.0, BLOCK=128, SLACK=1)
        assert out.eq(2).all()


@triton.jit
def count(total, ATOMIC: tl.constexpr):
    at = total + tl.arange(0, 512)
    if ATOMIC:
        tl.atomic_add(at, 1.0)
    else:
        tl.store(at, tl.load(at) + 1)


@pytest.mark.parametrize("arch", [80, 90])
def test_programs_race_unless_they_use_atomics(arch):
    total = torch.zeros(512)
    with attnlab.emulate(arch):
        count[(5,)](total, True)
        assert total.eq(5).all()
        with pytest.raises(
            attnlab.DeviceFault, match=r"py:\d+: global-memory race.*argument total"
        ):
            count[(5,)](total, False)


@triton.jit
def product(a, b, c, size, BLOCK: tl.constexpr, MAKES: tl.constexpr, PARTS: tl.constexpr = False):
    if MAKES:
        a = tl.make_tensor_descriptor(a, [size, size], [size, 1], [BLOCK, BLOCK])
        b = tl.make_tensor_descriptor(b, [size, size], [size, 1], [BLOCK, BLOCK])
        c = tl.make_tensor_descriptor(c, [size, size], [size, 1], [BLOCK, BLOCK])
    row, column = tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK
    sums = tl.zeros((BLOCK, BLOCK), c.dtype)
    for k in tl.range(0, size, BLOCK, warp_specialize=PARTS):
        sums = tl.dot(a.load([row, k]), b.load([column, k]).T, sums, out_dtype=c.dtype)
    c.store([row, column], sums)


@pytest.mark.parametrize("makes", [False, True], ids=["host", "device"])
@pytest.mark.parametrize(
    ("arch", "blocks", "factors", "sums"),
    [
        (80, 1, torch.bfloat16, torch.float32),
        (80, 1, torch.int8, torch.int32),
        (89, 1, torch.float8_e4m3fn, torch.float32),
        (90, 1, torch.bfloat16, torch.float32),
        (90, 1, torch.float16, torch.float16),
        (90, 1, torch.int8, torch.int32),
        (90, 2, torch.float16, torch.float32),
    ],
)
def test_products_through_descriptors_are_exact(arch, blocks, factors, sums, makes):
    size, block = 208, 64 * blocks
    a, b = torch.randint(-3, 4, (2, size, size)).float()
    c = torch.empty(size, size, dtype=sums)
    arrays = [a.to(factors), b.to(factors), c]
    if not makes:
        arrays = [TensorDescriptor.from_tensor(each, [block, block]) for each in arrays]
    with attnlab.emulate(arch) as gpu:
        tiles = triton.cdiv(size, block)
        product[tiles, tiles](*arrays, size, block, makes, num_ctas=blocks)
    assert torch.equal(c.float(), a @ b.T)
    assert gpu.counters["mma_instructions"] > 0


def test_a_product_with_specialised_warps_is_exact():
    a, b = torch.randint(-3, 4, (2, 256, 256)).half()
    c = torch.empty(256, 256)
    waivers = []
    if triton.__version__.startswith("3.7."):  # it reuses shared memory for TMA with no fence
        with attnlab.emulate(90), pytest.raises(attnlab.DeviceFault, match="missing fence"):
            product[2, 2](a, b, c, 256, 128, True, True, num_stages=2)
        waivers = [f"test_triton.py:{line_of('PARTS: tl.constexpr = False):')}"]
    with attnlab.emulate(90, allow=waivers):
        compiled = product[2, 2](a, b, c, 256, 128, True, True, num_stages=2)
    assert "setmaxnreg" in compiled.asm["ptx"]
    assert torch.equal(c, a.float() @ b.float().T)


@triton.jit
def gather(table, out):
    tl.store(out, tl.load(tl.load(table).to(tl.pointer_type(tl.float32))))


def test_a_table_of_pointers_needs_its_tensors_registered():
    hidden, out = torch.tensor([7.0]), torch.zeros(1)
    table = torch.tensor([hidden.data_ptr()])
    with attnlab.emulate() as gpu:
        with pytest.raises(attnlab.DeviceFault, match="a host pointer"):
            gather[(1,)](table, out)
        gpu.register(hidden)
        gather[(1,)](table, out)
    assert out.item() == 7


def tuned(*settings):
    configs = [triton.Config({"BLOCK": block, "SLACK": slack}) for block, slack in settings]
    return triton.autotune(configs, key=["n"])(scale)


def test_every_autotuned_configuration_runs_and_none_is_remembered():
    x, out = torch.ones(100), torch.zeros(100)
    right, one_wrong = tuned((128, 0), (256, 0)), tuned((128, 0), (256, 1))
    with attnlab.emulate():
        right[(1,)](x, out, 100, 3.0)
        with pytest.raises(attnlab.DeviceFault):
            one_wrong[(1,)](x, out, 100, 3.0)
    with attnlab.emulate(config=0):
        one_wrong[(1,)](x, out, 100, 3.0)
    assert out.eq(3).all()
    assert right.cache == {}


def check_with(last_step, **options):
    """Right attention in PyTorch, whose result then goes through a kernel."""

    def attend(q, k, v, spec):
        out = attnlab.attention(q, k, v, window=spec.window, scale=spec.scale)[0].float()
        result = torch.full_like(out, torch.nan)
        last_step(out, result, out.numel())
        return result

    options = {"only": "window", "level": "quick", "progress": False} | options
    return attnlab.check(attend, framework="torch", device="emulator", allow_gaps="only", **options)


@pytest.mark.parametrize("index", range(3))
def test_a_check_judges_every_configuration_and_names_the_wrong_one(index):
    kernel = tuned(*[(128 << each, -1 if each == index else 0) for each in range(3)])

    def copy(x, out, n):
        kernel[(triton.cdiv(n, 128),)](x, out, n, 1.0)

    report = check_with(copy, only="window-017")
    assert report.wrong == 1
    assert f"autotuned: scale with config={index} (BLOCK: {128 << index}," in report
    assert "fails only with" not in report
    with attnlab.emulate(config=index + 1):
        assert check_with(copy, only="window-017").ok


@triton.jit
def add_onto(x, out, n, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out + places, tl.load(x + places, places < n), places < n)


@pytest.mark.parametrize("reset", [None, ["out"]])
def test_a_check_sees_what_tuning_leaves_behind(reset):
    configs = [triton.Config({"BLOCK": block}) for block in (128, 256)]
    kernel = triton.autotune(configs, key=["n"], reset_to_zero=reset)(add_onto)

    def copy(x, out, n):
        kernel[(triton.cdiv(n, 128),)](x, out.zero_(), n)

    assert check_with(copy, only="window-017").wrong == (0 if reset else 1)


@triton.jit
def bump(lengths, copies, USES: tl.constexpr):
    length = tl.load(lengths + tl.program_id(0))
    tl.store(lengths + tl.program_id(0), length + 1)
    if USES:
        tl.store(copies + 128 * tl.program_id(0) + tl.arange(0, 128), length)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_update_in_place_races_only_if_other_warps_use_the_value(seed):
    lengths, copies = torch.zeros(4), torch.zeros(4, 128)
    with attnlab.emulate(seed=seed):
        bump[(4,)](lengths, copies, False)
        assert lengths.tolist() == [1, 1, 1, 1]
        with pytest.raises(attnlab.DeviceFault, match="global-memory race"):
            bump[(4,)](lengths, copies, True)


@triton.jit
def row_products(a, b, out, WIDTH: tl.constexpr):
    at = tl.arange(0, 4)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    tl.store(out + tl.arange(0, 4), tl.sum(tl.load(a + at) * tl.load(b + at), 1))


@pytest.mark.parametrize("width", [16, 32, 64])
def test_copies_of_a_fused_sum_may_differ_by_rounding(width):
    a, b, out = torch.randn(4, width), torch.randn(4, width), torch.zeros(4)
    with attnlab.emulate():
        row_products[(1,)](a, b, out, width)
    torch.testing.assert_close(out, (a * b).sum(1))


def test_a_vector_load_has_its_own_line():
    with (
        attnlab.emulate(),
        pytest.raises(attnlab.DeviceFault, match=f"py:{line_of('# the load')}: "),
    ):
        scale[(1,)](torch.ones(496), torch.ones(512), 512, 2.0, BLOCK=512)


@triton.jit
def persistent_copy(x, out, n, FORGETS: tl.constexpr):
    for first in range(tl.program_id(0) * 128, n, tl.num_programs(0) * 128):
        at = first + tl.arange(0, 128)
        values = tl.load(x + at, at < n)
        if FORGETS and first > tl.program_id(0) * 128:
            values *= 2
        if n > 1 << 30:
            values = tl.load(x + at + 1)  # never
        tl.store(out + at, values, at < n)


@pytest.mark.parametrize("forgets", [False, True])
def test_a_check_also_runs_on_one_multiprocessor_and_lists_unreached_lines(forgets):
    def copy(x, out, n):
        programs = torch.cuda.get_device_properties(x.device).multi_processor_count
        persistent_copy[(programs,)](x, out, n, forgets)

    report = check_with(copy)
    assert report.ok != forgets, report
    assert ("a single multiprocessor" in report) == forgets
    assert report.coverage.unreached == {__file__: [line_of("# never")]}
    assert f"never reached: test_triton.py:{line_of('# never')}" in report


def test_a_check_that_launches_nothing_is_incomplete():
    assert list(check_with(lambda x, out, n: out.copy_(x)).gaps) == ["emulator"]


def test_an_unknown_version_or_the_interpreter_is_refused(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(attnlab.Unsupported, match=r"not 2\.3\.1"):
        patch.setattr(triton, "__version__", "2.3.1")
        attnlab.emulate().__enter__()
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with pytest.raises(ValueError, match="TRITON_INTERPRET"), attnlab.emulate():
        pass


@pytest.mark.parametrize("arch", [80, 90])
def test_the_example_is_right(arch):
    report = triton_attention.check(level="quick", dtype="bf16", arch=arch)
    assert report.ok and report.complete, report
    assert re.search(r"reached (9\d|100)% of \d+ instructions", report)


def test_the_example_is_right_under_the_interpreter():
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    subprocess.run([sys.executable, triton_attention.__file__], env=environment, check=True)


def test_a_sweep_gives_counts_and_no_times():
    rows = attnlab.sweep(
        attend=triton_attention.attend,
        framework="torch",
        device="emulator",
        dtype="bf16",
        q_heads=2,
        kv_heads=1,
        head_dim=32,
        prompt=[64, 256],
    )
    rows = [row for row in rows if row["phase"] == "prefill"]
    assert [(row["status"], row["device"], row["registers"]) for row in rows] == 2 * [
        ("ok", "emulator", "")
    ]
    assert 0 < int(rows[0]["mma_instructions"]) < int(rows[1]["mma_instructions"])
    assert rows[0]["time_us"] == ""
