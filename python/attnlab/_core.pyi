from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from attnlab._arrays import Host, Raw
from attnlab._calls import Outcome

Settings: TypeAlias = dict[str, str]
Findings: TypeAlias = tuple[str, str, str, dict[str, tuple[dict[str, Any], str]], bool]
_Call: TypeAlias = Callable[..., Outcome]

version: str
scalar_terms: list[str]
head_terms: list[str]
query_terms: list[str]
key_terms: list[str]

def set_installation(folder: str, /) -> None: ...
def attention(
    arrays: dict[str, Host], settings: Settings, dtype: str | None, /
) -> tuple[Raw, Raw]: ...
def judge(
    arrays: dict[str, Host], settings: Settings, dtype: str | None, strict: bool, /
) -> tuple[bool, str]: ...
def quantize(x: Host, settings: Settings, /) -> Raw: ...
def dequantize(rows: Host, settings: Settings, dim: int, /) -> Raw: ...
def check_function(call: _Call, request: object, /) -> Findings: ...
def check_mask(call: _Call, request: object, true_is_visible: bool | None, /) -> Findings: ...
def check_paged(adapter: object, request: object, /) -> Findings: ...
def check_cache(
    make: _Call,
    request: object,
    capacity: int | None,
    batches: bool,
    forks: bool,
    rolls_back: bool,
    /,
) -> Findings: ...
def axis_names() -> list[str]: ...
def sweep(
    adapter: object,
    scenario: str | None,
    axes: Settings,
    knobs: list[str],
    output: str | None,
    seed: int,
    repeats: int | None,
    /,
) -> tuple[list[Settings], str]: ...
def time_pairs(
    time_pair: Callable[[bool], tuple[float, float]], margin: float, /
) -> tuple[str, float, float, float, float, float, int]: ...
def configure(
    arch: int | None,
    multiprocessors: int | None,
    seed: int | None,
    threads: int | None,
    waivers: list[str],
    /,
) -> Configuration: ...
def encode_tensor_map(
    address: int,
    element_code: int,
    extents: list[int],
    strides: list[int],
    box: list[int],
    swizzle_code: int,
    fill_code: int,
    /,
) -> bytes: ...

class Configuration:
    def card(self) -> dict[str, int]: ...

class Tally:
    def counters(self) -> dict[str, int]: ...
    def coverage(self) -> tuple[int, int, int, int, dict[str, list[int]]]: ...

class PtxModule:
    def __init__(self, ptx: bytes, arch: int, is_tritons: bool, /) -> None: ...
    def names(self) -> list[str]: ...
    def parameters(self, kernel: str, /) -> list[tuple[int, str]]: ...
    def map_view(
        self,
        start: int,
        element_bytes: int,
        axes: Sequence[tuple[int, int]],
        name: str,
        misalignment: int,
        /,
    ) -> int: ...
    def unmap_view(self, address: int, /) -> None: ...
    def map_host(self, start: int, size: int, /) -> None: ...
    def unmap_host(self, start: int, /) -> None: ...
    def launch(
        self,
        kernel: str,
        shape: list[list[int]],
        shared: int,
        arguments: list[bytes],
        configuration: Configuration,
        multiprocessors: int,
        tallies: list[Tally],
        /,
    ) -> list[tuple[str, str, str, str, str, str]]: ...

class Cache:
    def __init__(
        self,
        layers: Sequence[tuple[Settings, list[float], list[float]]],
        max_len: int,
        max_caches: int,
        pages: int | None,
        /,
    ) -> None: ...
    def attend(
        self, layer: int, counts: list[tuple[int, int]], arrays: dict[str, Host], /
    ) -> Raw: ...
    def fork(self, parent: int, child: int, /) -> None: ...
    def rollback(self, request: int, tokens: int, /) -> None: ...
    def accept(self, request: int, path: list[int], /) -> None: ...
    def release(self, request: int, /) -> None: ...
    def length(self, request: int, /) -> int: ...

class Scheduler:
    def __init__(
        self, cache: Cache, policy: str, max_batch: int, batch_timeout: float, token_budget: int, /
    ) -> None: ...
    def submit(
        self,
        request: int,
        arrival: float,
        prompt_tokens: int,
        max_new_tokens: int,
        blocks: list[int],
        /,
    ) -> None: ...
    def next(self, now: float, /) -> tuple[list[list[int]], list[int]]: ...
    def complete(self, ended: list[int], /) -> None: ...
    def deadline(self) -> float | None: ...
    def is_done(self) -> bool: ...
    def take_results(self) -> list[tuple[int, str | None, int, int, int, int]]: ...
