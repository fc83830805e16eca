"""Times one call, with the GPU work that it starts."""

import sys
import time
from collections.abc import Callable
from typing import Any

_IDLE_WAIT_SECONDS = 1e-4  # waiting for a GPU that has nothing to do takes less


def _synchronize() -> None:
    """Waits for the GPU, if torch has used one."""
    if "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
        sys.modules["torch"].cuda.synchronize()


def time_by_the_clock(call: Callable[[], Any]) -> tuple[Any, float]:
    _synchronize()
    began = time.perf_counter()
    result = call()
    _synchronize()
    return result, time.perf_counter() - began


def time_by_events(cuda: Any, call: Callable[[], Any]) -> tuple[Any, float]:
    """`cuda` is torch.cuda. Events see one stream, so any wait for the others is added."""
    start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
    cuda.synchronize()
    start.record()
    result = call()
    end.record()
    end.synchronize()
    began = time.perf_counter()
    cuda.synchronize()
    waited = time.perf_counter() - began
    return result, start.elapsed_time(end) / 1e3 + (waited if waited > _IDLE_WAIT_SECONDS else 0)
