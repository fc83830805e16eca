"""A user's stateful cache, as python/src/checks.cpp calls it."""

from collections.abc import Collection
from typing import Any

from attnlab._arrays import Framework, Host, Raw
from attnlab._calls import Outcome, attempt, to_output

CACHE_METHODS = {"batch": "step_batch", "fork": "fork", "rollback": "rollback"}
"""The features that a cache may have, and the method of each."""


class CacheAdapter:
    def __init__(self, cache: Any, features: Collection[str], framework: Framework) -> None:
        self._batches = "batch" in features
        needed = ["release", *(CACHE_METHODS[feature] for feature in features)]
        for method in needed if self._batches else ["step", *needed]:
            if not callable(getattr(cache, method, None)):
                raise TypeError(f"the cache, a {type(cache).__name__}, has no method {method}()")
        self._cache = cache
        self._framework = framework

    def step(self, requests: list[tuple[int, Raw, Raw, Raw]]) -> Outcome:
        array = self._framework.array
        batch = [(request, array(q), array(k), array(v)) for request, q, k, v in requests]

        def convert(results: Any) -> list[tuple[Host, Host | None]]:
            if not isinstance(results, list | tuple) or len(results) != len(batch):
                raise ValueError(f"step_batch() must return a list of {len(batch)} results")
            pairs = zip(results, batch, strict=True)
            return [to_output(result, q, v.shape[-1]) for result, (_, q, _, v) in pairs]

        if self._batches:
            return attempt(lambda: self._cache.step_batch(batch), convert)
        return attempt(lambda: [self._cache.step(*batch[0])], convert)

    def call(self, method: str, *arguments: int) -> Outcome:
        return attempt(lambda: getattr(self._cache, method)(*arguments))
