"""The conformance suite on Python code."""

import operator
import os
from collections.abc import Callable, Iterable
from typing import Any

from attnlab import _core
from attnlab._arrays import Array, Host, framework_named, require_shape, to_host
from attnlab._caches import CACHE_METHODS, CacheAdapter
from attnlab._calls import Outcome, attempt, name_of, require_callable, to_output
from attnlab._kernels import Append, Attend, Function, PagedAdapter
from attnlab._options import to_names, to_settings
from attnlab._report import Report, make_report
from attnlab._spec import CacheSpec, Spec, to_arguments, with_arrays


class Request:
    """The options that all checks share, as python/src/checks.cpp reads them."""

    def __init__(
        self,
        name: str,
        /,
        *,
        framework: str = "numpy",
        device: object = None,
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
        **pins: object,
    ) -> None:
        self.name = name
        self.framework = framework_named(framework, device)
        self.features = to_names(features)
        dims = None if head_dims is None else list(head_dims)
        self.pins = to_settings({"dtype": dtype, "head_dim": dims} | pins)
        self.max_len = None if max_len is None else operator.index(max_len)
        self.level = str(level)
        self.fuzz = None if fuzz is None else float(fuzz)
        self.only = to_names(only)
        self.seed = operator.index(seed)
        self.strict = bool(strict)
        self.poison = str(poison)
        self.save = None if save is None else os.fspath(save)

    def report(self, found: "_core.Findings") -> Report:
        text, as_json, junit, cases = found
        arguments = {name: to_arguments(case, self.framework) for name, case in cases.items()}
        return make_report(text, as_json, junit, arguments)


def check(fn: Function, **options: Any) -> Report:
    """Checks fn(q, k, v, spec), which gets one sequence and returns `out` or `(out, lse)`.

    q is [q_len, q_heads, dim], and k and v are [kv_len, kv_heads, dim]. Causal masks, windows, any
    scale and grouped heads are always tried. Every check takes these options:

        framework   "numpy" or "torch"
        device      for torch, such as "cuda"
        dtype       "f32", "f16", "bf16" or a list; NumPy gets bf16 values as float32
        features    more to try, such as ["softcap", "sink_tokens"], or "all"
        head_dims   the dims that the code takes
        max_len     the most keys in a sequence
        level       "standard" or "thorough"
        fuzz        seconds of random problems, in place of the suite
        only        groups or cases by name
        seed
        strict      imprecise results fail
        poison      "large", "nan" or "zero", for memory that must not matter
        save        a folder for the failing cases

    Any other option of the command, such as page_size=16 or model="gpt-oss", holds for every case.
    """
    require_callable("fn", fn)
    request = Request(name_of(fn), **options)

    def call(fields: dict[str, Any]) -> Outcome:
        q, k, v, spec = to_arguments(fields, request.framework)
        return attempt(lambda: fn(q, k, v, spec), lambda got: [to_output(got, q, v.shape[-1])])

    return request.report(_core.check_function(call, request))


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
    return request.report(_core.check_mask(call, request, polarity))


def check_paged(
    *, attend: Attend | None = None, append: Append | None = None, **options: Any
) -> Report:
    """Checks paged kernels on ragged batches, in every layout. Either function may be left out.

    append(k, v, cache) writes the new tokens into a PagedCache. attend(q, cache, spec) then returns
    `out` or `(out, lse)` for all the batch's queries. Options are as for check().
    """
    request = Request(name_of(attend or append), **options)
    adapter = PagedAdapter(attend, append, request.framework)
    return request.report(_core.check_paged(adapter, request))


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

    def call(fields: dict[str, Any]) -> Outcome:
        spec = CacheSpec(**with_arrays(fields, request.framework))
        return attempt(lambda: make(spec), lambda made: CacheAdapter(made, own, request.framework))

    batches, forks, rolls_back = (name in own for name in CACHE_METHODS)
    return request.report(_core.check_cache(call, request, capacity, batches, forks, rolls_back))
