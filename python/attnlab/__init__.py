"""A float64 oracle, conformance checks and benchmarks for attention kernels and KV caches."""

from pathlib import Path as _Path

from attnlab import _core
from attnlab._attention import assert_close, attention
from attnlab._check import check, check_cache, check_mask, check_paged
from attnlab._emulator import emulate
from attnlab._errors import CacheFull, DeviceFault, Unsupported
from attnlab._formats import dequantize, quantize
from attnlab._pages import PagedCache
from attnlab._pytest import as_tests
from attnlab._report import Report
from attnlab._serving import KVCache, Scheduler
from attnlab._spec import CacheSpec, Spec
from attnlab._timing import sweep, time_paired

__all__ = [
    "CacheFull",
    "CacheSpec",
    "DeviceFault",
    "KVCache",
    "PagedCache",
    "Report",
    "Scheduler",
    "Spec",
    "Unsupported",
    "as_tests",
    "assert_close",
    "attention",
    "check",
    "check_cache",
    "check_mask",
    "check_paged",
    "dequantize",
    "emulate",
    "quantize",
    "sweep",
    "time_paired",
]
__version__: str = _core.version

_core.set_installation(str(_Path(__file__).parent))
