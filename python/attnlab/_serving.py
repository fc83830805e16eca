"""attnlab's cache and scheduler, to serve a model with."""

import operator
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from attnlab import _core
from attnlab._arrays import Array, like, term_to_host, to_host
from attnlab._options import to_settings


def _layer_fields(options: dict[str, Any]) -> tuple[dict[str, str], list[float], list[float]]:
    slopes, logits = (options.pop(name, None) for name in ("alibi_slopes", "sink_logits"))

    def floats(values: Iterable[float] | None) -> list[float]:
        return [] if values is None else [float(value) for value in values]

    return to_settings({"dtype": "f32"} | options), floats(slopes), floats(logits)


class KVCache:
    """The caches of a model's requests, and a kernel to attend with. Any thread may call it.

    layers is a count, or for each layer the options that it overrides. Each layer has room for
    max_caches requests of max_len tokens, unless `pages` gives the size of its pool. Options are
    the command's for the model, the attention, the kernel and the cache; dtype defaults to f32.
    """

    __module__ = "attnlab"

    def __init__(
        self,
        *,
        max_len: int,
        max_caches: int = 8,
        layers: int | Sequence[Mapping[str, Any]] = 1,
        pages: int | None = None,
        **options: Any,
    ) -> None:
        overrides = [{}] * layers if isinstance(layers, int) else layers
        fields = [_layer_fields({**options, **override}) for override in overrides]
        self._core = _core.Cache(fields, max_len, max_caches, pages)
        self._lock = threading.Lock()

    def attend(
        self,
        q: Array,
        k: Array,
        v: Array | None,
        requests: Mapping[int, int],
        layer: int = 0,
        *,
        indices: Array | None = None,
        parents: Array | None = None,
    ) -> Array:
        """Appends k and v, and returns the attention of q. A step calls this for each layer in turn.

        `requests` gives each request's number of tokens, in the order in which they lie in the
        arrays. A step that does not fit raises CacheFull at layer 0, and changes nothing. A latent
        layer needs no v. `indices` and `parents` are as in Spec, and accept() must follow a tree.
        """
        if not isinstance(requests, Mapping):
            raise TypeError(
                f"requests must map ids to numbers of tokens, got {type(requests).__name__}"
            )
        arrays = {"q": to_host("q", q), "k": to_host("k", k)}
        if v is not None:
            arrays["v"] = to_host("v", v)
        for name, term in (("indices", indices), ("parents", parents)):
            if term is not None:
                arrays[name] = term_to_host(name, term)
        with self._lock:
            return like(q, self._core.attend(layer, list(requests.items()), arrays))

    def fork(self, parent: int, child: int) -> None:
        """Starts `child` as a copy of `parent`. They share pages until one of them writes."""
        with self._lock:
            self._core.fork(parent, child)

    def rollback(self, request: int, tokens: int) -> None:
        """Forgets the last tokens. Raises CacheFull if keys that it would need have been dropped."""
        with self._lock:
            self._core.rollback(request, tokens)

    def accept(self, request: int, path: Iterable[int]) -> None:
        """Keeps the drafts on one path of the last step's tree, root first, and forgets the rest."""
        drafts = [operator.index(draft) for draft in path]
        with self._lock:
            self._core.accept(request, drafts)

    def release(self, request: int) -> None:
        with self._lock:
            self._core.release(request)

    def length(self, request: int) -> int:
        with self._lock:
            return self._core.length(request)


@dataclass(frozen=True)
class Step:
    positions: dict[int, range]
    """The tokens to run for each request, counted through its prompt and on through its output."""
    yielding: list[int]
    """The requests whose last token here gives a new one."""

    @property
    def requests(self) -> dict[int, int]:
        """For KVCache.attend."""
        return {request: len(span) for request, span in self.positions.items()}


@dataclass(frozen=True)
class Result:
    request: int
    refusal: str | None
    generated_tokens: int
    reused_tokens: int
    recomputed_tokens: int
    preemptions: int


class Scheduler:
    """Decides which requests run in each step. It has no clock, and must be its cache's only user.

    The policy is "single", "batch" or "inflight". The chunk size is the cache's.
    """

    __module__ = "attnlab"

    def __init__(
        self,
        cache: KVCache,
        *,
        policy: str = "inflight",
        max_batch: int = 32,
        batch_timeout: float = 0.05,
        token_budget: int = 2048,
    ) -> None:
        if not isinstance(cache, KVCache):
            raise TypeError(f"cache must be an attnlab.KVCache, got {type(cache).__name__}")
        self._lock = cache._lock
        self._core = _core.Scheduler(cache._core, policy, max_batch, batch_timeout, token_budget)

    def submit(
        self,
        request: int,
        prompt_tokens: int,
        max_new_tokens: int,
        *,
        arrival: float = 0.0,
        prefix_ids: Sequence[int] = (),
    ) -> None:
        """Requests share the keys of the leading tokens in which their prefix_ids agree."""
        with self._lock:
            self._core.submit(request, arrival, prompt_tokens, max_new_tokens, list(prefix_ids))

    def next(self, now: float = 0.0) -> Step | None:
        """A step to run on every layer and then to complete; None if nothing can run yet."""
        with self._lock:
            spans, yielding = self._core.next(now)
        positions = {request: range(first, first + count) for request, first, count in spans}
        return Step(positions, yielding) if positions else None

    def complete(self, ended: Iterable[int] = ()) -> None:
        """`ended` are the yielding requests whose new token is their end token."""
        requests = list(ended)
        with self._lock:
            self._core.complete(requests)

    def take_results(self) -> list[Result]:
        """Those of finished requests, in the order of submission."""
        with self._lock:
            return [Result(*fields) for fields in self._core.take_results()]

    @property
    def deadline(self) -> float | None:
        """When the open batch closes, if one is open."""
        with self._lock:
            return self._core.deadline()

    @property
    def done(self) -> bool:
        with self._lock:
            return self._core.is_done()
