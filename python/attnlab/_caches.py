"""A user's stateful cache, as python/src/checks.cpp calls it."""

from collections.abc import Collection
from typing import Any

from attnlab._arrays import Array, Framework, Host, Raw
from attnlab._calls import Outcome, attempt, to_output
from attnlab._inputs import Watch, overwrite, with_views

CACHE_METHODS = {"batch": "step_batch", "fork": "fork", "rollback": "rollback"}
"""The features that a cache may have, and the method of each."""


class CacheAdapter:
    def __init__(
        self,
        cache: Any,
        features: Collection[str],
        framework: Framework,
        views: str,
        reuses_buffers: bool,
    ) -> None:
        self._batches = "batch" in features
        needed = ["release", *(CACHE_METHODS[feature] for feature in features)]
        for method in needed if self._batches else ["step", *needed]:
            if not callable(getattr(cache, method, None)):
                raise TypeError(f"the cache, a {type(cache).__name__}, has no method {method}()")
        self._cache = cache
        self._framework = framework
        self._views = views
        self._reuses_buffers = reuses_buffers
        self._lent: list[Array] = []

    def step(self, requests: list[tuple[int, Raw, Raw, Raw | int]]) -> Outcome:
        self._take_buffers_back()
        batch: list[tuple[Any, ...]] = [
            (request, *with_views({"q": q, "k": k, "v": v}, self._framework, self._views))
            for request, q, k, v in requests
        ]
        self._lent = [array for _, *arrays in batch for array in arrays]
        inputs = Watch(
            **{
                name if len(batch) == 1 else f"{name} of request {request}": array
                for request, *arrays in batch
                for name, array in zip("qkv", arrays, strict=True)
            }
        )

        def convert(results: Any) -> list[tuple[Host, Host | None]]:
            if not isinstance(results, list | tuple) or len(results) != len(batch):
                raise ValueError(f"step_batch() must return a list of {len(batch)} results")
            pairs = zip(results, batch, strict=True)
            return [to_output(result, q, v.shape[-1]) for result, (_, q, _, v) in pairs]

        if self._batches:
            return attempt(lambda: self._cache.step_batch(batch), convert, inputs)
        return attempt(lambda: [self._cache.step(*batch[0])], convert, inputs)

    def call(self, method: str, *arguments: int) -> Outcome:
        self._take_buffers_back()
        return attempt(lambda: getattr(self._cache, method)(*arguments))

    def _take_buffers_back(self) -> None:
        """Not straight after a step, since its result may be a view of them."""
        while self._reuses_buffers and self._lent:
            overwrite(self._lent.pop())
