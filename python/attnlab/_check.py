"""The conformance suite on Python code."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from attnlab import _core
from attnlab._arrays import Array, Host, framework_named, require_shape, to_host
from attnlab._caches import CACHE_METHODS, CacheAdapter
from attnlab._calls import Outcome, attempt, name_of, require_callable, to_output
from attnlab._emulator import emulation_for
from attnlab._inputs import Watch, with_views
from attnlab._kernels import Append, Attend, Function, PagedAdapter
from attnlab._options import to_integer, to_names, to_settings
from attnlab._report import Report, make_report
from attnlab._spec import CacheSpec, Spec, with_arrays
from attnlab._splits import DENSE_PAGES, to_splits

_TRITON_HINT = (
    "Triton's interpreter is on, and it computes wrongly in bf16 itself: if this is a Triton "
    "kernel, its failures in bf16 say nothing, so check it in f16, or with device='emulator'"
)


class _Interrupted(KeyboardInterrupt):
    """Ctrl-C during a check, with what the check had found."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report


class Request:
    """The options that all checks share, as python/src/checks.cpp reads them."""

    def __init__(
        self,
        name: str,
        /,
        *,
        framework: str = "numpy",
        device: object = None,
        arch: int | None = None,
        dtype: object = "f32",
        features: str | Iterable[str] = (),
        head_dims: Iterable[int] | None = None,
        max_len: int | None = None,
        level: str = "standard",
        fuzz: float | None = None,
        only: str | Iterable[str] = (),
        seed: int = 0,
        strict: bool = False,
        poison: str = "large",
        save: str | os.PathLike[str] | None = None,
        time_limit: float | None = None,
        stop_at_failure: bool = False,
        diagnose: bool = True,
        progress: bool | Callable[[str, int, int], object] = True,
        fail_on: str | Iterable[str] = (),
        allow_gaps: str | Iterable[str] = (),
        _only_lists: bool = False,
        **pins: object,
    ) -> None:
        self.name = name
        self.emulation = emulation_for(device, arch)
        self.framework = framework_named(framework, None if self.emulation else device)
        self.only_lists = _only_lists
        self.features = to_names(features)
        dims = None if head_dims is None else list(head_dims)
        self.pins = to_settings({"dtype": dtype, "head_dim": dims} | pins)
        self.max_len = None if max_len is None else to_integer("max_len", max_len)
        self.level = str(level)
        self.fuzz = None if fuzz is None else float(fuzz)
        self.only = to_names(only)
        self.seed = to_integer("seed", seed)
        self.strict = bool(strict)
        self.poison = str(poison)
        self.save = None if save is None else os.fspath(save)
        self.time_limit = None if time_limit is None else float(time_limit)
        self.stop_at_failure = bool(stop_at_failure)
        self.diagnose = bool(diagnose)
        self.progress = progress if callable(progress) else bool(progress)
        statuses = set(to_names(fail_on))
        if unknown := statuses - {"skipped", "incomplete"}:
            raise ValueError(f"fail_on takes 'skipped' and 'incomplete', got {min(unknown)!r}")
        self.fails_on_skipped = "skipped" in statuses
        self.fails_on_incomplete = "incomplete" in statuses
        self.allow_gaps = to_names(allow_gaps)

    def hints(self) -> list[str]:
        """For a report that has failures."""
        interpreted = "triton" in sys.modules and os.environ.get("TRITON_INTERPRET") == "1"
        if interpreted and "bf16" in self.pins.get("dtype", "bf16"):
            return [_TRITON_HINT]
        return []

    def arguments(self, fields: dict[str, Any], views: str) -> tuple[Array, Array, Array, Spec]:
        fields.setdefault("v", fields.get("v_dim"))
        q, k, v = with_views({name: fields.pop(name) for name in "qkv"}, self.framework, views)
        return q, k, v, Spec(**with_arrays(fields, self.framework))

    def run(self, check: Callable[..., "_core.Findings"], subject: object, *more: object) -> Report:
        with self.emulation or contextlib.nullcontext():
            text, as_json, junit, cases, interrupted = check(subject, self, *more)
        arguments = {name: self.arguments(*case) for name, case in cases.items()}
        report = make_report(text, as_json, junit, arguments)
        if interrupted:
            print(report, file=sys.stderr)
            raise _Interrupted(report)
        return report


def check(fn: Function, **options: Any) -> Report:
    """Checks fn(q, k, v, spec), which gets one sequence and returns `out` or `(out, lse)`.

    q is [q_len, q_heads, dim], and k and v are [kv_len, kv_heads, dim]. Causal masks, windows, any
    scale and grouped heads are always tried. Every check takes these options:

        framework   "numpy" or "torch"
        device      for torch, such as "cuda"; or "emulator", as within emulate()
        arch        of the emulator
        dtype       "f32", "f16", "bf16" or a list; NumPy gets bf16 values as float32
        features    more to try, such as ["softcap", "sink_tokens"], or "all". That leaves out
                    latent, indices, extra_keys, tree, spans, kv_dtype and the formats, as "q8_0"
        head_dims   the dims that the code takes
        max_len     the most keys in a sequence
        level       "quick", "standard" or "thorough"
        fuzz        seconds of random problems, in place of the suite
        only        groups or cases by name
        seed
        strict      imprecise results fail
        poison      "large", "nan" or "zero", for memory that must not matter
        save        a folder for the failing cases
        time_limit  seconds after which no case starts
        stop_at_failure
        diagnose    False skips the shrinking of failures
        progress    False for no lines on stderr, or a function of (name, done, total)
        fail_on     "incomplete" or "skipped", to make those fail too
        allow_gaps  names of gaps that leave the report complete

    Any other option of the command holds for every case: an axis, such as model="gpt-oss" or
    page_size=[16, 32], or a declaration, such as lse_base=2 or products="tf32".
    """
    require_callable("fn", fn)
    request = Request(name_of(fn), **options)

    def call(fields: dict[str, Any], views: str) -> Outcome:
        q, k, v, spec = request.arguments(fields, views)
        return attempt(
            lambda: fn(q, k, v, spec),
            lambda got: [to_output(got, q, v.shape[-1])],
            Watch(q=q, k=k, v=v, spec=spec),
        )

    return request.run(_core.check_function, call)


def check_mask(
    fn: Callable[[int, int, Spec], Array], *, true_means: str | None = None, **options: Any
) -> Report:
    """Checks fn(q_len, kv_len, spec), which returns a mask [..., q_len, kv_len].

    It may be boolean or additive. true_means is "visible" or "hidden"; by default, whichever fits.
    """
    require_callable("fn", fn)
    if true_means not in (None, "visible", "hidden"):
        raise ValueError(f"true_means must be 'visible' or 'hidden', got {true_means!r}")
    request = Request(name_of(fn), **options)

    def call(q_len: int, kv_len: int, fields: dict[str, Any]) -> Outcome:
        def convert(mask: Array) -> Host:
            host = to_host("the returned mask", mask)
            require_shape("the returned mask", mask, (*mask.shape[:-2], q_len, kv_len))
            return host

        return attempt(lambda: fn(q_len, kv_len, Spec(**fields)), convert)

    polarity = None if true_means is None else true_means == "visible"
    return request.run(_core.check_mask, call, polarity)


def check_paged(
    *,
    attend: Attend | None = None,
    append: Append | None = None,
    k_split: int | None = None,
    v_split: int | None = None,
    **options: Any,
) -> Report:
    """Checks paged kernels on ragged batches, in every layout. Either function may be left out.

    append(k, v, cache) writes the new tokens into a PagedCache. attend(q, cache, spec) then returns
    `out` or `(out, lse)` for all the batch's queries.

    With k_split=x, cache.k is [pages, kv_heads, dim / x, page_size, x]. So is cache.v with v_split.
    A split of 1 is the transposed layout. Other options are as for check().
    """
    splits = to_splits(k=k_split, v=v_split)
    request = Request(name_of(attend or append), **(DENSE_PAGES | options if splits else options))
    adapter = PagedAdapter(attend, append, request.framework, splits)
    if append is None and "padded_steps" in request.features:
        raise ValueError("padded_steps concerns the append: give append=")
    return request.run(_core.check_paged, adapter)


def check_cache(
    make: Callable[[CacheSpec], Any], *, capacity: int | None = None, **options: Any
) -> Report:
    """Checks a stateful cache on scripts of interleaved requests. make(spec) returns a new one:

        step(request, q, k, v)    appends k and v, and returns the attention of q
        release(request)

    These features ask for more methods:

        "batch"       step_batch([(request, q, k, v), ...]) returns a list, and replaces step
        "fork"        fork(parent, child)
        "rollback"    rollback(request, tokens)

    Some scripts have one more live request than `capacity`. A cache refuses by raising CacheFull.
    Other options are as for check().
    """
    require_callable("make", make)
    request = Request(name_of(make), **options)
    own = [name for name in CACHE_METHODS if name in request.features or "all" in request.features]
    request.features = [name for name in request.features if name not in CACHE_METHODS]

    def call(fields: dict[str, Any], views: str, reuses_buffers: bool) -> Outcome:
        spec = CacheSpec(**with_arrays(fields, request.framework))
        return attempt(
            lambda: make(spec),
            lambda made: CacheAdapter(made, own, request.framework, views, reuses_buffers),
        )

    capacity = None if capacity is None else to_integer("capacity", capacity)
    batches, forks, rolls_back = (name in own for name in CACHE_METHODS)
    return request.run(_core.check_cache, call, capacity, batches, forks, rolls_back)
