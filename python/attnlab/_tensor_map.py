"""Tensor maps of arrays, for the parameters of kernels that use TMA."""

import operator
from collections.abc import Sequence

import numpy as np

from attnlab import _core
from attnlab._arrays import Array, dtype_name, is_tensor
from attnlab._ptx import TensorMap, memory_of

_ELEMENT_CODES = {
    **dict.fromkeys(("uint8", "int8", "fp8", "float8_e5m2"), 0),
    **dict.fromkeys(("uint16", "int16"), 1),
    "uint32": 2,
    "int32": 3,
    "uint64": 4,
    "int64": 5,
    "f16": 6,
    "f32": 7,
    "f64": 9,
    "bf16": 10,
}
"""Those of PTX's tensormap.replace. A type that has none is moved as unsigned integers."""
_SWIZZLES = (0, 32, 64, 128)


def tensor_map_of(array: Array, box: Sequence[int], swizzle: int) -> TensorMap:
    if not is_tensor(array) and not isinstance(array, np.ndarray):
        raise TypeError(
            f"array must be a NumPy array or a torch tensor, got {type(array).__name__}"
        )
    element_code = _ELEMENT_CODES.get(dtype_name(array.dtype))
    if element_code is None:
        raise TypeError(f"a tensor map cannot have the dtype {array.dtype}")
    sizes = [operator.index(size) for size in box][::-1]
    if len(sizes) != array.ndim or not all(1 <= size <= 256 for size in sizes):
        raise ValueError(
            f"box must have a size from 1 to 256 for each of the array's {array.ndim} axes, "
            f"got {box}"
        )
    if swizzle not in _SWIZZLES:
        raise ValueError(f"swizzle must be 0, 32, 64 or 128 bytes, got {swizzle!r}")
    memory = memory_of("array", array)
    extents = [extent for extent, _ in memory.axes[::-1]]
    # NumPy and torch give an axis of size 1 any stride, and no copy uses it.
    strides = [stride if extent > 1 else 0 for extent, stride in memory.axes[::-1]]

    def encode(address: int) -> bytes:
        return _core.encode_tensor_map(
            address, element_code, extents, strides[1:], sizes, _SWIZZLES.index(swizzle), 0
        )

    encode(memory.start)  # so that a bad map is refused here, and not at its launch
    if extents[0] > 1 and strides[0] != memory.element:
        raise ValueError(f"the last axis must be dense, but its stride is {strides[0]} bytes")
    return TensorMap(array, encode)
