"""NumPy arrays and torch tensors, to and from the compiled core."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from attnlab._clocks import time_by_events, time_by_the_clock

Array = Any
"""A NumPy array or a torch tensor."""
Host = tuple[Any, str]
"""On the way in: a DLPack array in host memory, and the core's name for its dtype."""
Raw = tuple[np.ndarray, str, Sequence[int]]
"""On the way out: bytes, dtype and shape."""

_LONG_NAMES = {
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "fp8": "float8_e4m3fn",
    "fp8_e5m2": "float8_e5m2",
    "e8m0": "float8_e8m0fnu",
    "f64": "float64",
    "int32": "int32",
    "int64": "int64",
    "uint8": "uint8",
    "bool": "bool",
}
_SHORT_NAMES = {long: short for short, long in _LONG_NAMES.items()}
FLOATS = ("f32", "f16", "bf16", "f64")
_BITS_IN_NUMPY = {"fp8": "uint8", "fp8_e5m2": "uint8", "e8m0": "uint8", "bf16": "uint16"}


def dtype_name(dtype: object) -> str:
    """The core's name for a dtype of NumPy or torch. Any other stays as it prints."""
    name = str(np.dtype(dtype) if isinstance(dtype, type) else dtype).removeprefix("torch.")
    return _SHORT_NAMES.get(name, name)


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def to_host(name: str, array: Array, dtypes: Sequence[str] = tuple(_LONG_NAMES)) -> Host:
    if not is_tensor(array) and not isinstance(array, np.ndarray):
        raise TypeError(
            f"{name} must be a NumPy array or a torch tensor, got {type(array).__name__}"
        )
    dtype = dtype_name(array.dtype)
    if dtype == "int8" and "bool" in dtypes:  # a mask
        array, dtype = array != 0, "bool"
    if dtype not in dtypes:
        raise TypeError(f"{name} has dtype {array.dtype}, expected one of {', '.join(dtypes)}")
    if not is_tensor(array):
        return array.view(f"u{array.itemsize}"), dtype  # DLPack lacks ml_dtypes' floats
    if array.is_meta:
        raise ValueError(f"{name} is on the meta device, expected one that holds data")
    return array.detach().cpu().resolve_neg(), dtype


def term_to_host(name: str, value: object) -> Host:
    """A tensor of integers or truths, which may also be a list."""
    array = value if is_tensor(value) else np.asarray(value)
    if name == "spans" and isinstance(value, list | tuple) and not value:
        array = np.zeros((0, 2), np.int32)
    return to_host(name, array)


def require_shape(name: str, array: Array, shape: Sequence[int]) -> None:
    if tuple(array.shape) != tuple(shape):
        raise ValueError(f"{name} has shape {list(array.shape)}, expected {list(shape)}")


class Framework(Protocol):
    """The kind of array that a user's code takes."""

    @property
    def toolchain(self) -> str: ...

    @property
    def gpu_name(self) -> str | None: ...

    def array(self, raw: Raw) -> Array: ...

    def shares_memory(self, dtype: str) -> bool:
        """Whether array() returns a view of its bytes."""

    def write_back(self, array: Array, raw: Raw) -> None:
        """The inverse of array()."""

    def strided(
        self, flat: Array, shape: Sequence[int], strides: Sequence[int], offset: int
    ) -> Array: ...

    def reinterpreted(self, flat: Array, dtype: str) -> Array:
        """A view of bytes as this dtype."""

    def evict_caches(self) -> None:
        """Those of a GPU."""

    def time(self, call: Callable[[], Any]) -> tuple[Any, float]:
        """Its result, and its seconds."""


class NumpyFramework:
    """NumPy has no bf16, so those values come as float32. Floats of one byte come as their bits."""

    toolchain = f"numpy {np.__version__}"
    gpu_name = None

    def array(self, raw: Raw) -> Array:
        data, dtype, shape = raw
        if dtype == "bf16":
            return (data.view(np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(shape)
        return data.view(_BITS_IN_NUMPY.get(dtype, _LONG_NAMES[dtype])).reshape(shape)

    def shares_memory(self, dtype: str) -> bool:
        return dtype != "bf16"

    def write_back(self, array: Array, raw: Raw) -> None:
        raw[0].view(np.uint16)[:] = array.view(np.uint32) >> 16

    def strided(
        self, flat: Array, shape: Sequence[int], strides: Sequence[int], offset: int
    ) -> Array:
        size = flat.itemsize
        return np.ndarray(shape, flat.dtype, flat, offset * size, [size * s for s in strides])

    def reinterpreted(self, flat: Array, dtype: str) -> Array:
        element = np.dtype(_BITS_IN_NUMPY.get(dtype, _LONG_NAMES[dtype]))
        return flat[: flat.size - flat.size % element.itemsize].view(element)

    def evict_caches(self) -> None:
        pass

    def time(self, call: Callable[[], Any]) -> tuple[Any, float]:
        return time_by_the_clock(call)


class TorchFramework:
    def __init__(self, device: object) -> None:
        import torch

        self._torch = torch
        try:
            self._device = torch.empty(1, device=device).cpu().to(device).device
        except (RuntimeError, AssertionError) as error:  # a CPU build asserts
            raise ValueError(f"torch cannot use the device '{device}': {error}") from None
        self.toolchain = f"torch {torch.__version__}"
        self.gpu_name = None if self._device.type == "cpu" else str(self._device)
        if self._device.type == "cuda":
            self.gpu_name = torch.cuda.get_device_name(self._device)

    def array(self, raw: Raw) -> Array:
        data, dtype, shape = raw
        element = getattr(self._torch, _LONG_NAMES[dtype])
        if data.size == 0:
            return self._torch.empty(tuple(shape), dtype=element, device=self._device)
        return self._torch.from_numpy(data).view(element).view(tuple(shape)).to(self._device)

    def shares_memory(self, dtype: str) -> bool:
        return self.gpu_name is None

    def write_back(self, array: Array, raw: Raw) -> None:
        self._torch.from_numpy(raw[0]).copy_(array.view(self._torch.uint8))

    def strided(
        self, flat: Array, shape: Sequence[int], strides: Sequence[int], offset: int
    ) -> Array:
        return flat.as_strided(shape, strides, offset)

    def reinterpreted(self, flat: Array, dtype: str) -> Array:
        element = getattr(self._torch, _LONG_NAMES[dtype])
        return flat[: len(flat) - len(flat) % element.itemsize].view(element)

    def evict_caches(self) -> None:
        if self.gpu_name is not None:
            self._torch.zeros(256 << 20, dtype=self._torch.uint8, device=self._device)

    def time(self, call: Callable[[], Any]) -> tuple[Any, float]:
        if self._device.type != "cuda":
            return time_by_the_clock(call)
        with self._torch.cuda.device(self._device):
            return time_by_events(self._torch.cuda, call)


def framework_named(name: str, device: object) -> Framework:
    if name == "torch":
        return TorchFramework("cpu" if device is None else device)
    if name != "numpy":
        raise ValueError(f"framework must be 'numpy' or 'torch', got {name!r}")
    if device is not None and str(device) != "cpu":
        raise ValueError(f"device '{device}' needs framework='torch': NumPy has only 'cpu'")
    return NumpyFramework()


def like(model: Array, raw: Raw) -> Array:
    """An array of the same framework and device as `model`."""
    if is_tensor(model):
        return TorchFramework(model.device).array(raw)
    array = NumpyFramework().array(raw)
    return array.astype(model.dtype, copy=False) if raw[1] == dtype_name(model.dtype) else array
