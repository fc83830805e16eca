"""Points Triton and torch's questions about the GPU at the emulator, for the length of a block."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from unittest import mock

if TYPE_CHECKING:
    from attnlab._emulator import Emulation

Current = Callable[[], "Emulation"]


class _NoDevice(contextlib.nullcontext[None]):
    """In place of torch.cuda.device, which refuses the device of a CPU tensor."""

    def __init__(self, device: object) -> None:
        super().__init__()


def _properties(emulation: "Emulation") -> SimpleNamespace:
    card = emulation.card
    return SimpleNamespace(
        name=emulation.name,
        major=card["arch"] // 10,
        minor=card["arch"] % 10,
        multi_processor_count=emulation.multiprocessors,
        max_threads_per_multi_processor=card["threads_per_multiprocessor"],
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=card["shared_per_block"],
        shared_memory_per_multiprocessor=card["shared_per_multiprocessor"],
        regs_per_multiprocessor=65536,
        L2_cache_size=card["l2_bytes"],
        total_memory=card["memory_bytes"],
        warp_size=32,
    )


def _torch_hooks(current: Current) -> Any:
    def properties(device: object = None) -> SimpleNamespace:
        return _properties(current())

    return mock.patch.multiple(
        "torch.cuda",
        get_device_properties=properties,
        get_device_capability=lambda device=None: (properties().major, properties().minor),
        get_device_name=lambda device=None: properties().name,
        current_device=lambda: 0,
        synchronize=lambda device=None: None,
        device=_NoDevice,
    )


@contextlib.contextmanager
def installed(current: Current) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if importlib.util.find_spec("torch"):
            stack.enter_context(_torch_hooks(current))
        if importlib.util.find_spec("triton"):
            from attnlab import _triton

            stack.enter_context(_triton.installed(current))
        yield
