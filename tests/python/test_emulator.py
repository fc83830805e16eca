"""PTX of the user's own on the emulator. tests/libraries has Triton's."""

import signal
import struct

import numpy as np
import pytest

import attnlab

PTX = """.version 8.0
.target sm_80
.address_size 64
.file 1 "/src/mine.cu"
.entry scale(.param .u64 values, .param .f32 factor, .param .u32 count) {
  .reg .pred %p; .reg .b32 %r<3>; .reg .b64 %d;
  .loc 1 10 0
  ld.param.u64 %d, [values]; ld.param.u32 %r1, [count]; mov.u32 %r0, %tid.x;
  setp.ge.u32 %p, %r0, %r1; @%p ret; mad.wide.u32 %d, %r0, 4, %d;
  .loc 1 11 0
  ld.global.f32 %r1, [%d]; ld.param.f32 %r2, [factor];
  .loc 1 12 0
  mul.f32 %r1, %r1, %r2; st.global.f32 [%d], %r1;
}
.entry spin() { again: bra again; }
.entry odd() { frobnicate; }
"""


def test_a_kernel_is_launched_by_name_on_an_array():
    values = np.ones(8, np.float32)
    with attnlab.emulate() as gpu:
        scale = gpu.load(PTX)["scale"]
        scale(values, 2, 0, grid=1, block=32)
        assert gpu.coverage.unreached == {"/src/mine.cu": [11, 12]}
        scale(values[2:], np.float32(3), struct.pack("I", 4), grid=(1, 1), block=32)
    assert values.tolist() == [1, 1, 3, 3, 3, 3, 1, 1]
    assert gpu.coverage.unreached == {}
    assert gpu.coverage.directions_reached == gpu.coverage.directions == 2
    assert gpu.counters["sectors_written"] == 1


def test_each_faulty_line_is_named_once_and_can_be_waived():
    table = np.ones((4, 8), np.float32)
    scale = attnlab.emulate().load(PTX)["scale"]
    with pytest.raises(attnlab.DeviceFault) as caught:
        scale(table[:, :3], 2.0, 6, grid=1, block=32)
    first, second = str(caught.value).splitlines()
    assert first.startswith(
        "mine.cu:11: out-of-bounds access: read of 4 bytes at element 3 of argument 0"
    )
    assert second.startswith("mine.cu:12: out-of-bounds access: write")
    assert table[0].tolist() == [2, 2, 2, 1, 1, 1, 1, 1]
    with attnlab.emulate(allow=["mine.cu:11", "mine.cu:12"]):
        scale(table[:, :3], 2.0, 6, grid=1, block=32)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"arch": 70}, "arch must be 75, 80, 86, 89 or 90"),
        ({"arch": "sm_90"}, "arch must be an integer"),
        ({"multiprocessors": 0}, "multiprocessors must be"),
        ({"allow": "races"}, "allow must be a list of"),
        ({"bounds": "page"}, "bounds must be"),
    ],
)
def test_bad_settings_are_refused(options, reason):
    with pytest.raises(ValueError, match=reason):
        attnlab.emulate(**options)


def test_bad_code_and_bad_launches_are_refused():
    gpu, values = attnlab.emulate(), np.ones(8, np.float32)
    kernels = gpu.load(PTX)
    with pytest.raises(attnlab.Unsupported, match="unknown instruction, at line 16"):
        kernels["odd"](grid=1, block=1)
    with pytest.raises(attnlab.Unsupported, match="at line 2"):
        gpu.load(b".version 8.0\n\xff nonsense")
    with pytest.raises(attnlab.Unsupported, match="is for sm_80"):
        attnlab.emulate(75).load(PTX)
    with pytest.raises(TypeError, match="takes 3 arguments, got 1"):
        kernels["scale"](values, grid=1, block=1)
    with pytest.raises(TypeError, match="its parameter is an integer"):
        kernels["scale"](values, 1.0, 8 / 4, grid=1, block=1)
    with pytest.raises(ValueError, match="does not fit"):
        kernels["scale"](values, 1.0, 2**32, grid=1, block=1)
    with pytest.raises(ValueError, match="1 to 1024 threads"):
        kernels["scale"](values, 1.0, 1, grid=1, block=2048)
    with pytest.raises(ValueError, match="negative stride"):
        kernels["scale"](values[::-1], 1.0, 1, grid=1, block=1)


def test_ctrl_c_ends_a_launch():
    spin = attnlab.emulate().load(PTX)["spin"]
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    with pytest.raises(KeyboardInterrupt):
        spin(grid=4, block=32)


def beside_attention(count_of):
    def attend(q, k, v, spec):
        kernels["scale"](np.ones(1, np.float32), 0.5, count_of(len(k)), grid=1, block=32)
        return attnlab.attention(q, k, v, window=spec.window, scale=spec.scale)[0]

    kernels = attnlab.emulate().load(PTX)
    return attend


def test_a_fault_fails_a_check_whose_results_are_right():
    options = {"device": "emulator", "level": "quick", "progress": False}
    assert attnlab.check(beside_attention(lambda keys: 1), **options).complete
    report = attnlab.check(beside_attention(lambda keys: 1 + (keys > 30)), **options)
    assert not report.ok
    assert "mine.cu:11: out-of-bounds access" in report
    assert "on 31 keys" in report


def ladder(steps):
    """Each step is reached only where its argument is larger than at the one before."""
    rungs = "".join(f"setp.lt.u32 %p, %r, {2 << step}; @%p ret;\n" for step in range(steps))
    return f""".version 8.0 .target sm_80 .entry climb(.param .u32 keys) {{
        .reg .pred %p; .reg .b32 %r; ld.param.u32 %r, [keys]; {rungs} }}"""


def test_fuzzing_follows_new_code_past_the_lengths_that_it_draws():
    climb, lengths = attnlab.emulate().load(ladder(14))["climb"], []

    def attend(q, k, v, spec):
        lengths.append(len(k))
        climb(len(k), grid=1, block=1)
        if len(k) > 8192 or len(lengths) > 3000:
            raise RuntimeError("far enough")
        raise attnlab.Unsupported("only its lengths matter")

    attnlab.check(attend, device="emulator", head_dims=[8], fuzz=60, diagnose=False, progress=False)
    assert max(lengths) > 8192
