"""Launches of PTX kernels on arrays in the host's memory."""

import contextlib
import operator
import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from attnlab import _core
from attnlab._arrays import Array, is_tensor
from attnlab._errors import DeviceFault

Extent = int | Sequence[int]
_TRITONS_OWN_LINES = re.compile(r"^((standard|core|math|random)\.py:\d+ from )+")


@dataclass(frozen=True)
class _Memory:
    """Where an array's elements lie. Strides and sizes are in bytes."""

    start: int
    element: int
    axes: tuple[tuple[int, int], ...]
    storage_start: int
    storage_size: int


def memory_of(name: str, array: Array) -> _Memory:
    if is_tensor(array):
        if array.device.type != "cpu":
            raise ValueError(f"{name} is on {array.device}, but the emulator takes CPU tensors")
        size, storage = array.element_size(), array.untyped_storage()
        axes = tuple(zip(array.shape, (size * each for each in array.stride()), strict=True))
        start = storage.data_ptr() + size * array.storage_offset()
        return _Memory(start, size, axes, storage.data_ptr(), storage.nbytes())
    if min(array.strides, default=0) < 0 or not array.flags.writeable:
        raise ValueError(f"{name} is read-only or has a negative stride: pass a copy")
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    span = sum((n - 1) * step for n, step in zip(owner.shape, owner.strides, strict=True))
    axes = tuple(zip(array.shape, array.strides, strict=True))
    whole = span + owner.itemsize if owner.size else 0
    return _Memory(array.ctypes.data, array.itemsize, axes, owner.ctypes.data, whole)


@dataclass(frozen=True)
class Pointer:
    """An array as an argument."""

    name: str
    array: Array
    encode: Callable[[int], bytes] = struct.Struct("Q").pack
    """From its address on the device."""


@dataclass(frozen=True)
class TensorMap:
    """What Emulation.tensor_map returns. The array has an address only during a launch."""

    _array: Array
    _encode: Callable[[int], bytes]


class Module:
    def __init__(self, ptx: str | bytes, arch: int, is_tritons: bool = False) -> None:
        self.core = _core.PtxModule(ptx.encode() if isinstance(ptx, str) else ptx, arch, is_tritons)

    def map(self, pointer: Pointer, bounds: str, undo: contextlib.ExitStack) -> int:
        """Returns an address from which a kernel reaches this array alone."""
        memory, name = memory_of(pointer.name, pointer.array), pointer.name
        start, axes = memory.start, memory.axes
        if bounds == "storage":
            name, start = f"the storage of {name}", memory.storage_start
            axes = ((memory.storage_size // memory.element, memory.element),)
        # As if the storage began where CUDA would put it, so that the counts are repeatable.
        misalignment = (start - memory.storage_start + memory.storage_start % 16) % 256
        address = self.core.map_view(start, memory.element, axes, name, misalignment)
        undo.callback(self.core.unmap_view, address)
        return address + memory.start - start

    def register(self, arrays: Sequence[Array], undo: contextlib.ExitStack) -> None:
        storages = [memory_of("a registered array", array) for array in arrays]
        for start, size in {each.storage_start: each.storage_size for each in storages}.items():
            if size > 0:
                self.core.map_host(start, size)
                undo.callback(self.core.unmap_host, start)


def _triple(name: str, extent: Extent) -> list[int]:
    sizes = [operator.index(n) for n in (extent if isinstance(extent, Sequence) else [extent])]
    if len(sizes) > 3 or not all(0 <= size < 2**32 for size in sizes):
        raise ValueError(f"{name} must be up to three sizes from 1 to 2^31 - 1, got {extent}")
    return sizes + [1] * (3 - len(sizes))


@dataclass(frozen=True)
class Launch:
    module: Module
    name: str
    arguments: Sequence[bytes | Pointer]
    grid: Extent
    block: Extent
    cluster: Extent
    shared: int

    def run(
        self,
        configuration: "_core.Configuration",
        multiprocessors: int,
        bounds: str,
        registered: Sequence[Array],
        tallies: list["_core.Tally"],
    ) -> None:
        shape = [_triple(name, getattr(self, name)) for name in ("grid", "block", "cluster")]
        if not 0 <= self.shared < 2**31:
            raise ValueError(f"shared must be a number of bytes, got {self.shared}")
        with contextlib.ExitStack() as undo:
            self.module.register(registered, undo)
            values = [
                each
                if isinstance(each, bytes)
                else each.encode(self.module.map(each, bounds, undo))
                for each in self.arguments
            ]
            faults = self.module.core.launch(
                self.name, shape, self.shared, values, configuration, multiprocessors, tallies
            )
        if faults:
            raise DeviceFault("\n".join(_describe(*fault) for fault in faults))


def _describe(kind: str, kernel: str, block: str, thread: str, source: str, detail: str) -> str:
    place, _, callers = _TRITONS_OWN_LINES.sub("", source).partition(" ")
    where = f"in {kernel}{callers and ' ' + callers}, block {block}, thread {thread}"
    return f"{place}: {kind}: {detail} ({where})"


def to_argument(name: str, value: Any, size: int, kind: str) -> bytes | Pointer:
    """For a parameter of `size` bytes, whose kind is "float", "integer" or "bits"."""
    if is_tensor(value) or isinstance(value, np.ndarray):
        if size != 8:
            raise TypeError(f"{name} is an array, but its parameter has {size} bytes")
        return Pointer(name, value)
    if isinstance(value, TensorMap):
        if size != 128:
            raise TypeError(f"{name} is a tensor map, but its parameter has {size} bytes")
        return Pointer(name, value._array, value._encode)
    if isinstance(value, float | np.floating) and kind == "integer":
        raise TypeError(f"{name} is the float {value}, but its parameter is an integer")
    packed = None
    if isinstance(value, int | np.integer) and kind != "float":
        if not -(2 ** (8 * size - 1)) <= int(value) < 2 ** (8 * size):
            raise ValueError(f"{name} is {value}, which does not fit in {size} bytes")
        packed = (int(value) % 2 ** (8 * size)).to_bytes(size, "little")
    elif isinstance(value, int | float | np.integer) and size in (4, 8):
        packed = np.array(value, f"f{size}").tobytes()
    elif value is None:
        packed = bytes(8)
    elif isinstance(value, bytes | np.generic):
        packed = value if isinstance(value, bytes) else value.tobytes()
    if packed is None or len(packed) != size:
        raise TypeError(f"{name} takes {size} bytes, which this {type(value).__name__} is not")
    return packed


class Kernel:
    """An entry of a PTX module."""

    def __init__(self, module: Module, name: str, run: Callable[[Launch], None]) -> None:
        self.name = name
        self._module, self._run = module, run

    def __call__(
        self, *arguments: Any, grid: Extent, block: Extent, cluster: Extent = 1, shared: int = 0
    ) -> None:
        """An argument is an array, a tensor map, a number, None, or the bytes of a struct."""
        parameters = self._module.core.parameters(self.name)
        if len(arguments) != len(parameters):
            raise TypeError(f"{self.name} takes {len(parameters)} arguments, got {len(arguments)}")
        packed = [
            to_argument(f"argument {index}", value, *parameters[index])
            for index, value in enumerate(arguments)
        ]
        self._run(Launch(self._module, self.name, packed, grid, block, cluster, shared))
