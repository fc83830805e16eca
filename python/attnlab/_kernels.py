"""Users' functions as the append and attend of a kernel; see python/src/calls.h."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from attnlab._arrays import Array, Framework, Host, synchronize
from attnlab._calls import Outcome, attempt, name_of, require_callable, to_output
from attnlab._pages import PagedCache, StepBuffers
from attnlab._spec import Spec, with_arrays

Function = Callable[[Array, Array, Array, Spec], Any]
Attend = Callable[[Array, PagedCache, Spec], Any]
Append = Callable[[Array, Array, PagedCache], object]


class _Adapter:
    def __init__(self, name: str, framework: Framework) -> None:
        self.name = name
        self.toolchain = framework.toolchain
        self.gpu_name = framework.gpu_name
        self.evict_caches = framework.evict_caches
        self.seconds = 0.0
        self._framework = framework

    def _timed(self, function: Callable[..., Any], *arguments: Any) -> Any:
        synchronize()
        began = time.perf_counter()
        result = function(*arguments)
        synchronize()
        self.seconds += time.perf_counter() - began
        return result


class PagedAdapter(_Adapter):
    def __init__(self, attend: Attend | None, append: Append | None, framework: Framework) -> None:
        if attend is None and append is None:
            raise TypeError("give attend=, append= or both")
        for name, function in (("attend", attend), ("append", append)):
            if function is not None:
                require_callable(name, function)
        super().__init__(name_of(attend or append), framework)
        self.has_attend, self.has_append = attend is not None, append is not None
        self._attend: Any = attend
        self._append: Any = append

    def prepare_append(self, fields: dict[str, Any]) -> Outcome:
        step, framework = StepBuffers(**fields), self._framework

        def prepare(flat: Array) -> Callable[[], Outcome]:
            k, v = framework.array(step.k), framework.array(step.v)
            cache = step.paged_cache(flat, framework)

            def append() -> None:
                self._timed(self._append, k, v, cache)
                if not framework.shares_memory(step.memory[1]):
                    framework.write_back(flat, step.memory)

            return lambda: attempt(append)

        return attempt(lambda: step.flat_memory(framework), prepare)

    def prepare_attend(self, fields: dict[str, Any]) -> Outcome:
        step, framework = StepBuffers(**fields), self._framework

        def prepare(flat: Array) -> Callable[[bool], Outcome]:
            q, cache = framework.array(step.q), step.paged_cache(flat, framework)
            spec = Spec(**with_arrays(step.spec, framework))
            return lambda wanted: attempt(
                lambda: self._timed(self._attend, q, cache, spec),
                lambda result: [to_output(result, q, cache.v.shape[-1])] if wanted else None,
            )

        return attempt(lambda: step.flat_memory(framework), prepare)


class FunctionAdapter(_Adapter):
    """Calls the function once for each request, on dense copies that are made untimed."""

    has_attend = True
    has_append = False

    def __init__(self, function: Function, framework: Framework) -> None:
        require_callable("fn", function)
        super().__init__(name_of(function), framework)
        self._function = function

    def prepare_attend(self, fields: dict[str, Any]) -> Outcome:
        step = StepBuffers(**fields)
        queries = self._framework.array(step.q)
        shared = Spec(**with_arrays(step.spec, self._framework))
        calls, first = [], 0
        for request, (q_len, q_offset, kv_len, _) in enumerate(step.requests):
            k, v = (
                self._gather(step, view, request, kv_len) for view in (step.k_view, step.v_view)
            )
            spec = replace(shared, q_offset=q_offset)
            calls.append((queries[first : first + q_len], k, v, spec))
            first += q_len

        def convert(results: list[Any]) -> list[tuple[Host, Host | None]]:
            pairs = zip(results, calls, strict=True)
            return [to_output(result, q, v.shape[-1]) for result, (q, _, v, _) in pairs]

        return "ok", lambda wanted: attempt(
            lambda: self._timed(lambda: [self._function(*call) for call in calls]),
            lambda results: convert(results) if wanted else None,
        )

    def _gather(self, step: StepBuffers, view: Any, request: int, keys: int) -> Array:
        data, dtype, (elements,) = step.memory
        size = data.size // elements
        shape, strides, offset = view
        pages = np.ndarray(shape, f"u{size}", data, offset * size, [size * s for s in strides])
        dense = np.ascontiguousarray(pages[step.places(request, 0, keys)])
        return self._framework.array((dense.reshape(-1).view(np.uint8), dtype, dense.shape))
