"""Tensor maps as arguments of kernels from gpu.load."""

import math

import numpy as np
import pytest

import attnlab

KERNEL = """
.version 8.0
.target sm_90
.address_size 64
.visible .entry move(.param .align 64 .b8 source[128], .param .align 64 .b8 target[128]) {{
  .shared .align 1024 .b8 tile[{room}];
  .shared .align 8 .b64 arrived;
  .reg .b64 %from, %to, %state;
  .reg .pred %done;
  mov.b64 %from, source;
  mov.b64 %to, target;
  cvta.param.u64 %from, %from;
  cvta.param.u64 %to, %to;
  mbarrier.init.shared.b64 [arrived], 1;
  fence.proxy.async;
  mbarrier.arrive.expect_tx.shared.b64 %state, [arrived], {size};
  cp.async.bulk.tensor.{rank}d.shared::cluster.global.mbarrier::complete_tx::bytes
      [tile], [%from, {{{corner}}}], [arrived];
wait:
  mbarrier.try_wait.parity.shared.b64 %done, [arrived], 0;
  @!%done bra wait;
  {store}.bulk_group [%to, {{{origin}}}], [tile];
  cp.async.bulk.commit_group;
  cp.async.bulk.wait_group 0;
  ret;
}}
"""


def move(source, target, corner, *, swizzle=0, adds=False, missing_bytes=0, **settings):
    """Loads the box of target's shape at `corner`, and stores it with no swizzle."""
    rank = target.ndim
    store = f"async.bulk.tensor.{rank}d.global.shared::cta"
    ptx = KERNEL.format(
        rank=rank,
        size=target.nbytes,
        room=target.nbytes - missing_bytes,
        corner=", ".join(map(str, corner[::-1])),
        origin=", ".join("0" * rank),
        store=f"cp.reduce.{store}.add" if adds else f"cp.{store}",
    )
    with attnlab.emulate(90, **settings) as gpu:
        gpu.load(ptx)["move"](
            gpu.tensor_map(source, target.shape, swizzle=swizzle),
            gpu.tensor_map(target, target.shape),
            grid=1,
            block=1,
        )
    return target


def numbered(*shape, dtype="float32"):
    return np.arange(1, math.prod(shape) + 1).astype(dtype).reshape(shape)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "float16", "int64"])
def test_a_box_has_the_order_of_the_arrays_axes(dtype):
    source = numbered(5, 48, dtype=dtype)
    assert np.array_equal(move(source, np.zeros((2, 16), dtype), (3, 32)), source[3:, 32:])


@pytest.mark.parametrize("rank", [1, 3, 5])
def test_ranks(rank):
    source = numbered(*(6, 5, 4, 3, 12)[-rank:])
    corner = (1, 1, 1, 1, 4)[-rank:]
    expected = source[tuple(slice(first, None) for first in corner)]
    assert np.array_equal(move(source, np.zeros(expected.shape, "float32"), corner), expected)


@pytest.mark.parametrize("bounds", ["view", "storage"])
def test_a_box_beyond_a_strided_view_has_zeros_and_not_its_neighbours(bounds):
    source = numbered(6, 4, 16)[1:5, ::2, 4:12].transpose(1, 0, 2)
    expected = np.zeros((2, 4, 8), "float32")
    expected[:1, :2, :4] = source[1:, 2:, 4:]
    assert np.array_equal(move(source, np.ones_like(expected), (1, 2, 4), bounds=bounds), expected)


def test_an_axis_of_size_one_may_have_any_stride():
    source = np.lib.stride_tricks.as_strided(numbered(8), (1, 8), (4, 4))
    assert np.array_equal(move(source, np.zeros((1, 8), "float32"), (0, 0)), source)


@pytest.mark.parametrize("swizzle", [32, 64, 128])
def test_a_swizzle_permutes_the_lines_of_shared_memory(swizzle):
    source = numbered(16, swizzle // 4)
    moved = move(source, np.zeros_like(source), (0, 0), swizzle=swizzle)
    lines = np.arange(source.nbytes // 16)
    places = lines ^ (lines // 8 % (swizzle // 16))
    assert np.array_equal(moved.reshape(-1, 4)[places], source.reshape(-1, 4))


@pytest.mark.parametrize("dtype", ["uint32", "int32", "uint64", "float16", "float32"])
def test_a_reduction_adds_in_the_arrays_dtype(dtype):
    source = numbered(2, 8, dtype=dtype)
    assert np.array_equal(move(source, 2 * source, (0, 0), adds=True), 3 * source)


def test_a_box_that_overruns_its_tile_is_a_fault():
    source = numbered(4, 8)
    with pytest.raises(attnlab.DeviceFault, match="out-of-bounds"):
        move(source, np.zeros_like(source), (0, 0), missing_bytes=16)


@pytest.mark.parametrize(
    ("array", "box", "swizzle", "error", "message"),
    [
        ([1.0] * 4, (4,), 0, TypeError, "NumPy array or a torch tensor"),
        (numbered(4, dtype="complex64"), (4,), 0, TypeError, "dtype complex64"),
        (numbered(4, dtype=">f4"), (4,), 0, TypeError, "dtype >f4"),
        (numbered(4, 8), (4,), 0, ValueError, "each of the array's 2 axes"),
        (numbered(4, 8), (-1, 4), 0, ValueError, "from 1 to 256"),
        (numbered(4, 8), (257, 4), 0, ValueError, "from 1 to 256"),
        (numbered(4, 8), (4, 8), 16, ValueError, "swizzle must be"),
        (numbered(4, 16), (4, 16), 32, ValueError, "wider than the swizzle"),
        (numbered(4, 8), (4, 8), 64, attnlab.Unsupported, "narrower than the swizzle"),
        (numbered(4, 8)[:, ::2], (4, 4), 0, ValueError, "last axis must be dense"),
        (numbered(4, 8)[:, 1:], (4, 4), 0, ValueError, "aligned to 16 bytes"),
        (numbered(4, 6), (4, 4), 0, ValueError, "multiple of 16 bytes"),
        (numbered(0, 8), (4, 4), 0, ValueError, "an extent must be"),
        (numbered(), (), 0, ValueError, "rank must be"),
        (numbered(1, 1, 1, 1, 1, 4), (1, 1, 1, 1, 1, 4), 0, ValueError, "rank must be"),
    ],
)
def test_a_bad_map_is_refused_where_it_is_made(array, box, swizzle, error, message):
    with pytest.raises(error, match=message):
        attnlab.emulate(90).tensor_map(array, box, swizzle=swizzle)


def test_a_map_is_no_pointer():
    gpu = attnlab.emulate(90)
    ptx = ".version 8.0\n.target sm_90\n.address_size 64\n.entry take(.param .u64 at) { ret; }"
    with pytest.raises(TypeError, match="argument 0 is a tensor map, but its parameter has 8"):
        gpu.load(ptx)["take"](gpu.tensor_map(numbered(4), (4,)), grid=1, block=1)
