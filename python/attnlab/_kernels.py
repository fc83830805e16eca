"""Users' functions as the append and attend of a kernel; see python/src/calls.h."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from attnlab import _core
from attnlab._arrays import Array, Framework, Host
from attnlab._calls import Outcome, attempt, name_of, require_callable, to_output
from attnlab._emulator import Emulation
from attnlab._inputs import Watch, padded, with_views
from attnlab._knobs import Knobs
from attnlab._pages import PagedCache, Pages, StepBuffers, View
from attnlab._spec import Spec, with_arrays
from attnlab._splits import SplitPages

Function = Callable[[Array, Array, Array, Spec], Any]
Attend = Callable[[Array, PagedCache, Spec], Any]
Append = Callable[[Array, Array, PagedCache], object]
_PAGED_ARRAYS = ("k", "v", "k_scales", "v_scales", "k_biases", "v_biases")


class _Adapter:
    pads_steps = False
    emulation: Emulation | None = None
    """Of a sweep, whose rows then get its counters in place of times."""
    knobs = Knobs({}, [])

    def __init__(self, name: str, framework: Framework) -> None:
        self.name = name
        self.toolchain = framework.toolchain
        self.gpu_name = framework.gpu_name
        self.evict_caches = framework.evict_caches
        self.seconds = 0.0
        self._framework = framework

    def _timed(self, function: Callable[..., Any], *arguments: Any) -> Any:
        result, seconds = self._framework.time(lambda: function(*arguments))
        self.seconds += seconds
        return result


class PagedAdapter(_Adapter):
    def __init__(
        self,
        attend: Attend | None,
        append: Append | None,
        framework: Framework,
        splits: dict[str, int] | None = None,
    ) -> None:
        if attend is None and append is None:
            raise TypeError("give attend=, append= or both")
        for name, function in (("attend", attend), ("append", append)):
            if function is not None:
                require_callable(name, function)
        super().__init__(name_of(attend or append), framework)
        self.has_attend, self.has_append = attend is not None, append is not None
        self._attend: Any = attend
        self._append: Any = append
        self._splits = splits or {}
        self._watches = False
        self._views = "dense"

    def hand_over(self, views: str, pads_steps: bool) -> None:
        """For a check's next case. From then on, inputs are also compared after each call."""
        self._watches, self._views, self.pads_steps = True, views, pads_steps

    def _watch(self, cache: PagedCache, **others: Any) -> Watch | None:
        """The core watches the pages themselves."""
        pages: dict[str, Any] = dict.fromkeys(_PAGED_ARRAYS)
        return Watch(cache=replace(cache, **pages), **others) if self._watches else None

    def prepare_append(self, fields: dict[str, Any], tuning: dict[str, str]) -> Outcome:
        step, framework = StepBuffers(**fields), self._framework

        def prepare(memory: tuple[Array, SplitPages]) -> Callable[[], Outcome]:
            flat, pages = memory
            # As for a captured graph, whose batch has the next size that was captured.
            padding = 8 - step.k[2][0] % 8 if self.pads_steps else 0
            raws = {
                name: padded(raw, padding) if padding and not isinstance(raw, int) else raw
                for name, raw in (("k", step.k), ("v", step.v))
            }
            k, v = with_views(raws, framework, self._views)
            cache = pages.in_place_of(step.paged_cache(flat, framework, padding))
            inputs = self._watch(cache, k=k, v=v)
            function = self.knobs.bind(self._append, tuning)

            def append() -> None:
                with pages.reordered():
                    self._timed(function, k, v, cache)
                if not framework.shares_memory(step.memory[1]):
                    framework.write_back(flat, step.memory)

            return lambda: attempt(append, inputs=inputs)

        return attempt(lambda: self._memory(step), prepare)

    def prepare_attend(self, fields: dict[str, Any], tuning: dict[str, str]) -> Outcome:
        step, framework = StepBuffers(**fields), self._framework

        def prepare(memory: tuple[Array, SplitPages]) -> Callable[[], Outcome]:
            flat, pages = memory
            (q,) = with_views({"q": step.q}, framework, self._views)
            cache = pages.in_place_of(step.paged_cache(flat, framework))
            cache = replace(cache, extra=step.extra_cache(framework))
            spec = Spec(**with_arrays(step.spec, framework))
            inputs = self._watch(cache, q=q, spec=spec, **self._copied_pages(step, flat))
            function = self.knobs.bind(self._attend, tuning)
            v_dim = step.v_dim

            def attend() -> Any:
                with pages.reordered():
                    return self._timed(function, q, cache, spec)

            return lambda: attempt(attend, lambda result: [to_output(result, q, v_dim)], inputs)

        return attempt(lambda: self._memory(step), prepare)

    def _memory(self, step: StepBuffers) -> tuple[Array, SplitPages]:
        flat = step.flat_memory(self._framework)
        return flat, SplitPages(self._splits, step, flat, self._framework)

    def _copied_pages(self, step: StepBuffers, flat: Array) -> dict[str, Array]:
        """What attend writes into a copy of the cache never reaches the core."""
        return {} if self._framework.shares_memory(step.memory[1]) else {"cache.k or cache.v": flat}


class FunctionAdapter(_Adapter):
    """Calls the function once for each request, on dense copies that are made untimed."""

    has_attend = True
    has_append = False

    def __init__(self, function: Function, framework: Framework) -> None:
        require_callable("fn", function)
        super().__init__(name_of(function), framework)
        self._function = function

    def prepare_attend(self, fields: dict[str, Any], tuning: dict[str, str]) -> Outcome:
        step = StepBuffers(**fields)
        queries = self._framework.array(step.q)
        shared = Spec(**with_arrays(step.spec, self._framework))
        function = self.knobs.bind(self._function, tuning)
        if "kv_dtype" in step.spec or "k_scale" in step.spec or shared.v_scale != 1:
            return "unsupported", "fn takes dense floats: give attend= to time a converted cache"
        calls, first = [], 0
        for request, (q_len, q_offset, _, _) in enumerate(step.requests):
            rows = slice(first, first + q_len)
            own = {
                name: getattr(shared, name)[request if name == "spans" else rows]
                for name in _core.query_terms
                if name in step.spec
            }
            if step.extra is not None:
                own["extra_keys"], own["extra_values"] = self._gather(Pages(**step.extra), request)
            spec = replace(shared, q_offset=q_offset, **own)
            calls.append((queries[rows], *self._gather(step, request), spec))
            first += q_len

        def convert(results: list[Any]) -> list[tuple[Host, Host | None]]:
            pairs = zip(results, calls, strict=True)
            return [to_output(result, q, v.shape[-1]) for result, (q, _, v, _) in pairs]

        return "ok", lambda: attempt(
            lambda: self._timed(lambda: [function(*call) for call in calls]),
            convert,
        )

    def _gather(self, pages: Pages, request: int) -> tuple[Array, Array]:
        data, dtype, (elements,) = pages.memory
        size = data.size // elements
        places = pages.places(request, 0, pages.requests[request][2])

        def dense(view: View) -> Array:
            shape, strides, offset = view
            rows = np.ndarray(shape, f"u{size}", data, offset * size, [size * s for s in strides])
            copy = np.ascontiguousarray(rows[places])
            return self._framework.array((copy.reshape(-1).view(np.uint8), dtype, copy.shape))

        return dense(pages.k_view), dense(pages.v_view)
