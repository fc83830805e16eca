"""The emulated GPU, as Python code meets it."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from attnlab import _core, _hooks
from attnlab._arrays import Array
from attnlab._options import to_names
from attnlab._ptx import Kernel, Launch, Module, TensorMap
from attnlab._tensor_map import tensor_map_of
from attnlab._tuning import Tuning

_active: list["Emulation"] = []
"""The innermost is the last. It sets the card, and all of them count the launches."""


@dataclass(frozen=True)
class Coverage:
    """What launches have reached of the compiled kernels that they ran."""

    instructions: int
    instructions_reached: int
    directions: int
    """Two for each conditional branch."""
    directions_reached: int
    unreached: dict[str, list[int]]
    """By path, the lines that have code and were never reached."""


class Emulation:
    """What emulate() returns."""

    def __init__(self, configuration: "_core.Configuration", bounds: str, config: int | None):
        self.card = configuration.card()
        self.name = f"attnlab emulator (sm_{self.card['arch']})"
        self.bounds, self.config = bounds, config
        self._configuration = configuration
        self._tally = _core.Tally()
        self._registered: list[Array] = []
        self._exits: list[contextlib.ExitStack] = []
        self._one_processor = False
        self.tuning = Tuning()

    @property
    def counters(self) -> dict[str, int]:
        """Of the launches so far. ptxas has not run, so its figures are left out."""
        counted = self._tally.counters()
        return {name: counted[name] for name in counted if name not in ("registers", "spill_bytes")}

    @property
    def coverage(self) -> Coverage:
        return Coverage(*self._tally.coverage())

    @property
    def multiprocessors(self) -> int:
        return 1 if self._one_processor else self.card["multiprocessors"]

    def load(self, ptx: str | bytes) -> dict[str, Kernel]:
        """The kernels of a PTX module, by name."""
        module = Module(ptx, self.card["arch"])
        return {name: Kernel(module, name, self._launch_anywhere) for name in module.core.names()}

    def tensor_map(self, array: Array, box: Sequence[int], *, swizzle: int = 0) -> TensorMap:
        """An argument for a CUtensorMap. `box` is in the array's order, and `swizzle` in bytes."""
        return tensor_map_of(array, box, swizzle)

    def register(self, *arrays: Array) -> None:
        """Lets kernels reach arrays that are no arguments, by their data_ptr()."""
        self._registered += arrays

    def launch(self, launch: Launch) -> None:
        sharing = _active if self in _active else [self]
        launch.run(
            self._configuration,
            self.multiprocessors,
            self.bounds,
            [array for each in sharing for array in each._registered],
            list({id(each): each._tally for each in sharing}.values()),
        )

    def _launch_anywhere(self, launch: Launch) -> None:
        (_active[-1] if _active else self).launch(launch)

    def __enter__(self) -> "Emulation":  # noqa: PYI034, Python 3.10 has no Self
        with contextlib.ExitStack() as stack:
            if not _active:
                stack.enter_context(_hooks.installed(current))
            stack.enter_context(self._innermost())
            self._exits.append(stack.pop_all())
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.pop().close()

    @contextlib.contextmanager
    def _innermost(self) -> Iterator[None]:
        _active.append(self)
        try:
            yield
        finally:
            _active.pop()

    # For python/src/checks.cpp.

    def begin_case(self, one_processor: bool, turn: int) -> None:
        self._one_processor = one_processor
        self.tuning.begin_case(turn)

    def choices(self) -> str:
        return self.tuning.choices()

    def gaps(self) -> dict[str, str]:
        is_idle = self.coverage.instructions == 0
        return {"emulator": "the code launched no kernel on the emulator"} if is_idle else {}


def surrounding() -> Emulation | None:
    return _active[-1] if _active else None


def current() -> Emulation:
    if not _active:
        raise RuntimeError("this kernel was compiled for the emulator, and needs attnlab.emulate()")
    return _active[-1]


def emulate(
    arch: int | None = None,
    *,
    multiprocessors: int | None = None,
    allow: str | Iterable[str] = (),
    bounds: Literal["view", "storage"] = "view",
    config: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
) -> Emulation:
    """Within `with emulate() as gpu`, Triton compiles for a card, and its launches run on the CPU.

    They take CPU tensors, and work on them in place. A fault raises DeviceFault.

        arch             75, 80, 86, 89 or 90; by default 80
        multiprocessors  the number that the card reports, in place of its own
        allow            faults to tolerate: "FILE:LINE", "early-exit", "lockstep", "global-races"
        bounds           what a kernel may touch of an argument: its "view" or its "storage"
        config           the index of the configuration that autotuned kernels take
        seed             chooses the order of warps
        threads          of the host; no result depends on it
    """
    if bounds not in ("view", "storage"):
        raise ValueError(f"bounds must be 'view' or 'storage', got {bounds!r}")
    for name, value, least in (
        ("arch", arch, 0),
        ("multiprocessors", multiprocessors, 1),
        ("config", config, 0),
        ("seed", seed, 0),
        ("threads", threads, 1),
    ):
        if value is not None and not (isinstance(value, int) and least <= value < 2**31):
            raise ValueError(f"{name} must be an integer from {least} to 2^31 - 1, got {value!r}")
    configuration = _core.configure(arch, multiprocessors, seed, threads, to_names(allow))
    return Emulation(configuration, bounds, config)


def emulation_for(device: object, arch: int | None) -> Emulation | None:
    """For a check or a sweep. It has the settings of an emulate() around it, and counts apart."""
    if not (isinstance(device, str) and device == "emulator"):
        if arch is not None:
            raise ValueError("arch needs device='emulator'")
        return None
    if not _active:
        return emulate(arch)
    outer = _active[-1]
    if arch not in (None, outer.card["arch"]):
        raise ValueError(f"arch is {arch}, but the emulate() around it has {outer.card['arch']}")
    return Emulation(outer._configuration, outer.bounds, outer.config)
