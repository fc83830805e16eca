"""A driver for Triton. It compiles as for a real card, up to the PTX, which the emulator runs."""

import contextlib
import functools
import struct
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any
from unittest import mock

import triton

from attnlab import _core
from attnlab._errors import Unsupported
from attnlab._ptx import Launch, Module, Pointer, to_argument

if TYPE_CHECKING:
    from attnlab._hooks import Current

VERSIONS = ("3.7", "3.8", "3.9")
"""Its driver's interface is not public, and changes with most releases."""
_TF32_CODE = 11


@functools.cache
def _load(ptx: bytes, arch: int) -> Module:
    return Module(ptx, arch, is_tritons=True)


def _without_ptxas(*stage_arguments: Any) -> tuple[str, str] | None:
    """Triton calls this bare for a key, which keeps what is compiled here apart in its cache."""
    if not stage_arguments:
        return "attnlab emulator", "attnlab"
    stage_arguments[1]["cubin"] = lambda ptx, metadata: ptx.encode()
    return None


def _scalar_bytes(kind: str, value: float) -> bytes:
    if kind == "bf16":
        return struct.pack("f", value)[2:]
    return struct.pack({"fp16": "e", "fp64": "d"}.get(kind, "f"), value)


def _tensor_map(descriptor: Any, layout: dict[str, Any]) -> Callable[[int], bytes]:
    return lambda address: _core.encode_tensor_map(
        address,
        _TF32_CODE if getattr(descriptor, "round_f32_to_tf32", False) else layout["elem_type"],
        list(descriptor.shape)[::-1],
        [layout["elem_size"] * stride for stride in descriptor.strides[-2::-1]],
        list(layout["block_size"])[::-1],
        layout["swizzle"],
        int(descriptor.padding == "nan"),
    )


def _tensor_of(value: Any) -> Any:
    """triton.reinterpret wraps a tensor."""
    return value.base if isinstance(value, triton.TensorWrapper) else value


class _Launcher:
    def __init__(self, current: "Current", source: Any, metadata: Any) -> None:
        self._current, self._metadata = current, metadata
        self._signature = source.signature

    def __call__(self, x: int, y: int, z: int, stream: object, function: Any, *rest: Any) -> None:
        _, launch_metadata, enter_hook, exit_hook, *values = rest
        metadata, blocks = self._metadata, self._metadata.num_ctas
        if metadata.launch_cooperative_grid:
            raise Unsupported("the emulator has no cooperative launches")
        if x * y * z == 0:
            return
        layouts = iter(metadata.tensordesc_meta or ())
        flat = [
            part
            for (name, kind), value in zip(self._signature.items(), values, strict=True)
            for part in self._flatten(f"argument {name}", kind, value, layouts)
        ]
        flat += [("Triton's scratch", self._scratch(x * y * z * blocks)), ("no profile", None)]
        module, name = function
        arguments = [
            value if isinstance(value, Pointer) else to_argument(label, value, *parameter)
            for (label, value), parameter in zip(flat, module.core.parameters(name), strict=True)
        ]
        threads = 32 * metadata.num_warps
        if enter_hook:
            enter_hook(launch_metadata)
        self._current().launch(
            Launch(module, name, arguments, (x * blocks, y, z), threads, blocks, metadata.shared)
        )
        if exit_hook:
            exit_hook(launch_metadata)

    def _flatten(
        self, name: str, kind: Any, value: Any, layouts: Iterator[Any]
    ) -> Iterator[tuple[str, Any]]:
        if isinstance(kind, tuple):
            for index, (part, item) in enumerate(zip(kind, value, strict=True)):
                yield from self._flatten(f"{name}[{index}]", part, item, layouts)
        elif kind.startswith("tensordesc"):
            yield from ((name, part) for part in self._descriptor(name, value, next(layouts, None)))
        elif kind.startswith(("fp", "bf", "f32")):
            yield name, _scalar_bytes(kind, value)
        elif kind != "constexpr":
            yield name, _tensor_of(value)

    @staticmethod
    def _descriptor(name: str, descriptor: Any, layout: dict[str, Any] | None) -> list[Any]:
        if layout is None:  # a card without TMA gets plain loads
            sizes = [*descriptor.shape, *descriptor.strides]
            flags = [descriptor.padding == "nan"]
            if hasattr(descriptor, "round_f32_to_tf32"):  # not in every version
                flags.append(descriptor.round_f32_to_tf32)
            return [_tensor_of(descriptor.base), *sizes, *flags, *sizes]
        if layout.get("is_im2col") or layout["fp4_padded"]:
            raise Unsupported("the emulator has no tensor maps for im2col or padded fp4")
        mapped = Pointer(name, _tensor_of(descriptor.base), _tensor_map(descriptor, layout))
        return [mapped, *descriptor.shape, *descriptor.strides]

    def _scratch(self, blocks: int) -> Any:
        """The user's allocator would ask for a GPU's memory."""
        import torch

        size = blocks * self._metadata.global_scratch_size
        return torch.full((size,), 0xFF, dtype=torch.uint8) if size else None


class _Driver:
    """It is its own `utils` too."""

    def __init__(self, current: "Current") -> None:
        self._current = current
        self.utils = self
        self.launcher_cls = functools.partial(_Launcher, current)

    def get_current_target(self) -> Any:
        return triton.backends.compiler.GPUTarget("cuda", self._current().card["arch"], 32)

    def get_current_device(self) -> int:
        """Triton keeps kernels by device, so each card has a number that no real one has."""
        return 1000 + self._current().card["arch"]

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(self._current().card["arch"], 10)

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_benchmarker(self) -> Any:
        raise Unsupported("the emulator measures no time")

    get_device_interface = get_empty_cache_for_benchmark = get_benchmarker

    def get_device_properties(self, device: object) -> dict[str, int]:
        return {
            "max_shared_mem": self._current().card["shared_per_block"],
            "max_num_regs": 65536,
            "multiprocessor_count": self._current().multiprocessors,
            "warpSize": 32,
        }

    def load_binary(self, name: str, ptx: bytes, shared: int, device: int) -> tuple[Any, ...]:
        """The module, function, registers, spills and most threads. Triton would unload a module
        through whichever driver is active by then, so it gets none. Registers are unknown."""
        return None, (_load(ptx, self._current().card["arch"]), name), 1, 0, 1024


@contextlib.contextmanager
def installed(current: "Current") -> Iterator[None]:
    if ".".join(triton.__version__.split(".")[:2]) not in VERSIONS:
        raise Unsupported(
            f"attnlab.emulate works with Triton {', '.join(VERSIONS)}, not {triton.__version__}"
        )
    if triton.knobs.runtime.interpret:
        raise ValueError("TRITON_INTERPRET is set, so kernels would not be compiled: unset it")
    tuner = triton.runtime.autotuner.Autotuner
    original = tuner.run

    def run_tuned(self: Any, *arguments: Any, **options: Any) -> Any:
        return current().tuning.run(self, original, current().config, arguments, options)

    with (
        mock.patch.object(triton.runtime.driver, "_active", _Driver(current)),
        mock.patch.object(triton.knobs.runtime, "add_stages_inspection_hook", _without_ptxas),
        mock.patch.object(tuner, "run", run_tuned),
    ):
        yield
